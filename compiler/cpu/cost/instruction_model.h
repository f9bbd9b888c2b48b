#pragma once

#include "compiler/cpu/cost/estimate.h"
#include "compiler/cpu/schedule/nest.h"

namespace hone {

// Vector registers that the innermost loop keeps live.
int64_t LiveRegisters(const StageFacts& facts, const StageSchedule& schedule, const Target& target);

// The instructions and cycles that a stage takes for these sizes of its output axes, if all its
// data were in the first-level cache.
StageEstimate EstimateInstructions(const Nest& nest, TensorId id, const StageSchedule& schedule,
                                   const std::vector<int64_t>& sizes, const Target& target);

}  // namespace hone
