#include "cli/side_outputs.h"

#include <filesystem>
#include <set>

#include "base/draft_file.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "compiler/library/build_library.h"
#include "tuner/report.h"
#include "tuner/schedules_file.h"

namespace hone {

absl::Status CheckSideOutputs(const TuneFlags& flags) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const auto whole = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  std::set<fs::path> taken = {whole(flags.output), whole(HeaderPath(flags.output))};
  for (const std::string& path : {flags.save_schedules, flags.report}) {
    if (path.empty()) continue;
    HONE_RETURN_IF_ERROR(flags.CheckIsNoInput(path));
    if (!taken.insert(whole(path)).second) {
      return absl::InvalidArgumentError(path + ": this is another output\nname another file");
    }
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
