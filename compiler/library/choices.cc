#include "compiler/library/choices.h"

#include "base/status_macros.h"
#include "compiler/choice_source.h"
#include "compiler/cpu/backend.h"
#include "compiler/cpu/targets.h"

namespace hone {

absl::Status BuildWithChoices(Model model, std::span<const v1::Choice> choices,
                              const v1::DeviceClass& device_class, LibraryOptions options,
                              const std::filesystem::path& output) {
  HONE_CHECK(choices.size() == model.plan.tasks_size());
  for (int task = 0; task < model.plan.tasks_size(); ++task) {
    model.plan.mutable_tasks(task)->set_schedule(choices[task].schedule());
    options.schedule_sources.push_back(SourceName(choices[task].source()));
  }
  if (gpu::NamesGpu(device_class.target())) {
    HONE_ASSIGN_OR_RETURN(options.gpu, gpu::TargetOf(device_class));
    options.target = *ResolveTarget(options.gpu->has_aarch64_host ? "aarch64" : "x86-64-v2");
    options.target.llvm_features.clear();
  } else {
    HONE_ASSIGN_OR_RETURN(options.target, TargetOf(device_class));
    options.threads = device_class.threads();
  }
  return BuildLibrary(model, options, output);
}

}  // namespace hone
