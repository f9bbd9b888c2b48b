#include "compiler/library/compiled_task.h"

#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/cpu/jit/loaded_kernel.h"
#include "compiler/cpu/space/space.h"
#include "compiler/plan/make_plan.h"

namespace hone {

absl::StatusOr<std::vector<CompiledTask>> CompileTasks(const v1::Plan& plan, const Target& target,
                                                       int threads, const IrDump& dump) {
  std::vector<CompiledTask> tasks(plan.tasks_size());
  std::vector<Schedule> schedules(plan.tasks_size());
  for (int i = 0; i < plan.tasks_size(); ++i) {
    HONE_ASSIGN_OR_RETURN(tasks[i].subgraph, ParseSubgraph(plan.tasks(i).subgraph()));
    HONE_ASSIGN_OR_RETURN(schedules[i], ParseSchedule(plan.tasks(i).schedule()));
  }
  // Any variant takes the whole range of sizes, so one fallback serves them all.
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      if (!Mixes(schedules[variant.task()].algorithm) || tasks[call.task()].fallback) continue;
      tasks[call.task()].fallback = tasks.size();
      tasks.push_back({tasks[call.task()].subgraph});
    }
  }
  std::mutex dump_mutex;
  HONE_RETURN_IF_ERROR(
      ParallelFor(std::ssize(tasks), UsableCores(), [&](int64_t i) -> absl::Status {
        const std::string name = absl::StrCat("kernel", absl::Dec(i, absl::kZeroPad3));
        const IrDump named = [&](std::string_view stage, std::string_view text) {
          const std::lock_guard lock(dump_mutex);
          dump(absl::StrCat(name, "-", std::string(stage)), text);
        };
        const Subgraph& subgraph = tasks[i].subgraph;
        const Schedule schedule = i < plan.tasks_size()
                                      ? schedules[i]
                                      : ScheduleSpace(subgraph, target, threads).DirectDefault();
        HONE_ASSIGN_OR_RETURN(tasks[i].kernel, CompileKernel(subgraph, schedule, target, name,
                                                             dump ? named : IrDump()));
        return absl::OkStatus();
      }));
  return tasks;
}

}  // namespace hone
