#pragma once

#include "absl/status/statusor.h"
#include "compiler/kernel/loop_ir.h"
#include "compiler/kernel/schedule.h"
#include "compiler/kernel/target.h"

namespace hone {

// InvalidArgument if the schedule does not fit the subgraph.
absl::StatusOr<LoopKernel> Lower(const Subgraph& subgraph, const Schedule& schedule,
                                 const Target& target);

}  // namespace hone
