#pragma once

#include <vector>

#include "compiler/cpu/schedule/nest.h"
#include "compiler/loops/lower_expr.h"

namespace hone {

// Fills the kernel's last step, and adds the buffers that it needs. Returns their bytes, which are
// in each thread's scratch.
int64_t LowerForest(const Nest& nest, TensorId id, const StageSchedule& schedule,
                    const std::vector<Storage>& storage, LoopKernel& kernel, LoopBuilder& builder);

}  // namespace hone
