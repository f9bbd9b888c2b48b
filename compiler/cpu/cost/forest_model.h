#pragma once

#include "compiler/cpu/cost/estimate.h"
#include "compiler/cpu/schedule/nest.h"

namespace hone {

// The machine model of a forest's step.
StageEstimate EstimateForest(const Nest& nest, TensorId id, const StageSchedule& schedule,
                             const Target& target, int threads);

}  // namespace hone
