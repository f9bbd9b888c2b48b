#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "bench/tables/tables.h"
#include "compiler/backends.h"
#include "tuner/learner.h"

namespace hone {

absl::Status TrainOnLessons(const TableFlags& flags) {
  HONE_ASSIGN_OR_RETURN(const v1::Device device, flags.device.Describe());
  HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device.device_class()));
  std::vector<TrainingGroup> groups;
  int64_t trials = 0;
  for (const std::string& path : flags.lessons) {
    HONE_ASSIGN_OR_RETURN(Cache table, OpenCache(path, false));
    HONE_ASSIGN_OR_RETURN(const std::vector<PastSearch> searches,
                          table.RecentSearches(backend->codegen_version(), INT32_MAX));
    for (const PastSearch& search : searches) {
      trials += std::ssize(groups.emplace_back(GroupOf(search, *backend)).seconds);
    }
  }
  if (trials == 0) return absl::NotFoundError("the tables have no timings of this code generator");
  CostModel model({.version = backend->feature_set().version});
  if (!flags.earlier.empty()) {
    HONE_ASSIGN_OR_RETURN(const Bytes earlier, ReadFile(flags.earlier));
    HONE_ASSIGN_OR_RETURN(model, model.With(earlier.view()));
  }
  const int trees = flags.earlier.empty() ? 300 : 100;
  model.Train(groups,
              {.trees = trees, .depth = 6, .step = 0.1, .damping = 5, .feature_share = 0.5});
  const std::string saved = model.Save();
  HONE_RETURN_IF_ERROR(WriteFileAtomically(flags.pretrained, saved));
  PrintLine(absl::StrCat(
      "Wrote ", flags.pretrained, " (", FormatBytes(static_cast<double>(saved.size())), ") from ",
      Counted(trials, "trial"), " of ", Counted(std::ssize(groups), "subgraph")));
  return absl::OkStatus();
}

}  // namespace hone
