#pragma once

#include "absl/status/statusor.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target.h"
#include "compiler/loops/loop_ir.h"

namespace hone {

// InvalidArgument if the schedule does not fit the subgraph.
absl::StatusOr<LoopKernel> Lower(const Subgraph& subgraph, const Schedule& schedule,
                                 const Target& target);

}  // namespace hone
