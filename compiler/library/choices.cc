#include "compiler/library/choices.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "compiler/choice_source.h"
#include "compiler/cpu/backend.h"

namespace hone {

absl::Status BuildWithChoices(Model model, std::span<const v1::Choice> choices,
                              const v1::DeviceClass& device_class, LibraryOptions options,
                              const std::filesystem::path& output) {
  HONE_CHECK(choices.size() == model.plan.tasks_size());
  std::vector<std::string> entries;
  for (int task = 0; task < model.plan.tasks_size(); ++task) {
    model.plan.mutable_tasks(task)->set_schedule(choices[task].schedule());
    entries.push_back(absl::StrCat(R"({"source": ")", SourceName(choices[task].source()), "\"}"));
  }
  HONE_ASSIGN_OR_RETURN(options.target, TargetOf(device_class));
  options.threads = device_class.threads();
  options.extra_info = absl::StrCat(R"({"subgraphs": [)", absl::StrJoin(entries, ", "), "]}");
  return BuildLibrary(model, options, output);
}

}  // namespace hone
