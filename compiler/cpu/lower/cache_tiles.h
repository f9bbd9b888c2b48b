#pragma once

#include "compiler/cpu/schedule/regions.h"
#include "compiler/loops/loop_builder.h"

namespace hone {

// Makes each cache tile of the last of the stages a work item, and gives the current one.
Region SplitIntoWorkItems(const Nest& nest, const StageSchedules& schedules,
                          const StepStages& stages, LoopStep& step, LoopBuilder& builder);

}  // namespace hone
