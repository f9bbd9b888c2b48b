#pragma once

#include "compiler/kernel/loop_builder.h"
#include "compiler/kernel/regions.h"

namespace hone {

// Makes each cache tile of a whole stage a task of the step, and gives the current task's tile.
// `feeds_on_tiles` says that other stages are computed for each.
Region SplitIntoTasks(const StageFacts& facts, const StageSchedule& schedule, bool feeds_on_tiles,
                      LoopStep& step, LoopBuilder& builder);

}  // namespace hone
