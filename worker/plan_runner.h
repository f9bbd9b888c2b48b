#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/trial.pb.h"
#include "worker/cpu/test_bench.h"

namespace hone {

// Times a whole model in this process, on synthetic weights.
absl::StatusOr<v1::PlanResult> RunPlan(const v1::PlanRequest& request, TestBench& bench);

}  // namespace hone
