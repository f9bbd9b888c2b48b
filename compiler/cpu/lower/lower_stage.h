#pragma once

#include "compiler/cpu/schedule/regions.h"
#include "compiler/loops/lower_expr.h"

namespace hone {

// Emits the loops that compute a region of a map or a reduction.
void LowerRegularStage(const Nest& nest, TensorId id, const StageSchedule& schedule,
                       const Region& region, const std::vector<Storage>& storage,
                       LoopBuilder& builder);

}  // namespace hone
