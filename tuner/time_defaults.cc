#include "tuner/time_defaults.h"

#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/usable_cores.h"

namespace hone {

absl::StatusOr<std::vector<double>> TimeDefaults(v1::Plan plan, const Backend& backend,
                                                 Measurer& measurer, absl::Duration duration) {
  HONE_RETURN_IF_ERROR(ParallelFor(plan.tasks_size(), UsableCores(), [&](int64_t i) {
    v1::Plan::Task& task = *plan.mutable_tasks(static_cast<int>(i));
    const absl::StatusOr<Subgraph> subgraph = ParseSubgraph(task.subgraph());
    if (subgraph.ok()) task.set_schedule(backend.SpaceOf(*subgraph)->Seeds().front());
    return subgraph.status();
  }));
  v1::MeasureRequest request;
  v1::PlanRequest& timing = *request.mutable_plan();
  for (const v1::Plan::Task& task : plan.tasks())
    timing.add_finalists()->add_schedules(task.schedule());
  timing.set_seconds(absl::ToDoubleSeconds(duration));
  *timing.mutable_plan() = std::move(plan);
  measurer.Submit(std::move(request));
  for (;;) {
    HONE_ASSIGN_OR_RETURN(const std::optional<v1::MeasureResult> result, measurer.Next(duration));
    if (!result) continue;
    if (!result->plan().failure().empty() || result->does_not_fit()) {
      return absl::UnavailableError("the model cannot be timed: " + result->plan().failure());
    }
    std::vector<double> seconds;
    for (const auto& task : result->plan().tasks()) seconds.push_back(task.default_seconds());
    return seconds;
  }
}

}  // namespace hone
