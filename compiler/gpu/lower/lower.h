#pragma once

#include "compiler/gpu/schedule/nest.h"
#include "compiler/loops/loop_ir.h"

namespace hone::gpu {

// Each step is a launch, whose work items are its blocks. InvalidArgument if the schedule does not
// fit.
absl::StatusOr<LoopKernel> Lower(const Subgraph& subgraph, const Schedule& schedule,
                                 const Target& target);

}  // namespace hone::gpu
