#include "compiler/library/compiled_task.h"

#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/plan/make_plan.h"
#include "compiler/usable_cores.h"

namespace hone {

absl::StatusOr<std::vector<CompiledTask>> CompileTasks(const v1::Plan& plan, const Backend& backend,
                                                       const IrDump& dump) {
  std::vector<CompiledTask> tasks(plan.tasks_size());
  std::vector<std::string> schedules;
  for (int i = 0; i < plan.tasks_size(); ++i) {
    HONE_ASSIGN_OR_RETURN(tasks[i].subgraph, ParseSubgraph(plan.tasks(i).subgraph()));
    schedules.push_back(plan.tasks(i).schedule());
  }
  // Any variant takes the whole range of sizes, so one fallback serves them all.
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      if (tasks[call.task()].fallback) break;
      const Subgraph& subgraph = tasks[call.task()].subgraph;
      const auto fallback = backend.FallbackFor(subgraph, schedules[variant.task()]);
      if (!fallback) continue;
      tasks[call.task()].fallback = tasks.size();
      schedules.push_back(*fallback);
      tasks.push_back({subgraph});
    }
  }
  std::mutex dump_mutex;
  HONE_RETURN_IF_ERROR(
      ParallelFor(std::ssize(tasks), UsableCores(), [&](int64_t i) -> absl::Status {
        const std::string name = absl::StrCat("kernel", absl::Dec(i, absl::kZeroPad3));
        const IrDump named = [&](std::string_view level, std::string_view text) {
          const std::lock_guard lock(dump_mutex);
          dump(absl::StrCat(name, "-", std::string(level)), text);
        };
        HONE_ASSIGN_OR_RETURN(tasks[i].kernel, backend.Compile(tasks[i].subgraph, schedules[i],
                                                               name, dump ? named : IrDump()));
        return absl::OkStatus();
      }));
  return tasks;
}

}  // namespace hone
