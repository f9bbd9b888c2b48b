#include "cli/side_outputs.h"

#include <filesystem>
#include <vector>

#include "base/draft_file.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "compiler/library/build_library.h"
#include "report/tuning_report.h"
#include "store/schedules_file.h"

namespace hone {

absl::Status CheckFilesAreDistinct(const TuneFlags& flags) {
  std::vector<std::string> earlier = {HeaderPath(flags.output)};
  for (const std::string& path : {flags.output, flags.save_schedules, flags.report}) {
    if (path.empty()) continue;
    if (path != flags.output) HONE_RETURN_IF_ERROR(flags.CheckIsNoInput(path));
    HONE_RETURN_IF_ERROR(CheckIsNot(path, flags.server.token_file, "the token file"));
    HONE_RETURN_IF_ERROR(CheckIsNot(path, flags.server.tls_ca, "the file of certificates"));
    for (const std::string& other : earlier) {
      HONE_RETURN_IF_ERROR(CheckIsNot(path, other, "another output"));
    }
    earlier.push_back(path);
  }
  return absl::OkStatus();
}

absl::Status CheckSideOutputs(const TuneFlags& flags) {
  HONE_RETURN_IF_ERROR(CheckFilesAreDistinct(flags));
  for (const std::string& path : {flags.save_schedules, flags.report}) {
    if (path.empty()) continue;
    const absl::Status status = DraftFile::Create(path).status();
    if (!status.ok()) return absl::InvalidArgumentError(status.message());
  }
  return absl::OkStatus();
}

absl::Status WriteSideOutputs(const TuneFlags& flags, const v1::TuneSummary& summary,
                              const v1::Device& device,
                              const std::function<std::string(const std::string&)>& name_file) {
  if (!flags.save_schedules.empty()) {
    HONE_RETURN_IF_ERROR(
        WriteFileAtomically(name_file(flags.save_schedules), SchedulesText(summary, device)));
  }
  if (flags.report.empty()) return absl::OkStatus();
  const std::string title = std::filesystem::path(flags.model).filename().string();
  return WriteFileAtomically(name_file(flags.report), HtmlPage(title, ReportHtml(summary)));
}

}  // namespace hone
