#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "hone/v1/trial.pb.h"
#include "tuner/task.h"

namespace hone {

// The last step of tuning: timing the whole model, which settles each task's schedule.

// The plan with its default schedules, and each task's finalists.
v1::PlanRequest FinalRequest(const v1::Plan& plan, const Tasks& tasks);

// The earlier timing of this very plan, if every task has one finalist.
absl::StatusOr<std::optional<v1::PlanResult>> FindFinalTiming(const v1::PlanRequest& request,
                                                              const v1::Device& device,
                                                              Cache& cache);

// Whether the result answers the request.
bool Answers(const v1::PlanResult& result, const v1::PlanRequest& request);

// Makes the result that of the default schedules alone.
void RevertToDefaults(const v1::PlanRequest& request, v1::PlanResult& result);

// Keeps the timing, and ends each task's search with its winner. Unless the model was `searched`,
// a task without trials stays open.
absl::Status StoreFinalTiming(const v1::PlanRequest& request, const v1::PlanResult& result,
                              const Tasks& tasks, bool searched, const v1::Device& device,
                              Cache& cache);

}  // namespace hone
