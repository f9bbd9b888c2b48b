#pragma once

#include "compiler/cpu/schedule/regions.h"
#include "compiler/loops/loop_builder.h"

namespace hone {

// Makes each cache tile of the last of the stages a task of the step, and gives the current task's.
Region SplitIntoTasks(const Nest& nest, const StageSchedules& schedules, const StepStages& stages,
                      LoopStep& step, LoopBuilder& builder);

}  // namespace hone
