#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/trial.pb.h"
#include "worker/device.h"
#include "worker/watchdog.h"

namespace hone {

// The final timing: picks among the finalists inside the whole model, on synthetic weights.
absl::StatusOr<v1::PlanResult> RunPlan(const v1::PlanRequest& request, Device& device,
                                       Watchdog watchdog);

}  // namespace hone
