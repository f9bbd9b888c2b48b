#pragma once

#include "compiler/cpu/lower/key_blocks.h"

namespace hone {

// Emits the loops that compute a region of a map or a reduction. `block` applies to the
// reductions of a streamed softmax.
void LowerRegularStage(const Nest& nest, TensorId id, const StageSchedule& schedule,
                       const Region& region, const KeyBlock& block,
                       const std::vector<Storage>& storage, LoopBuilder& builder);

}  // namespace hone
