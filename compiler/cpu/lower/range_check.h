#pragma once

#include "compiler/cpu/schedule/nest.h"

namespace hone {

// Puts the stages that check a mixing algorithm's input into the order, in the cache tiles of the
// stage that reads that input, which then finds it in the cache. They have no choices to tune.
void ScheduleChecks(Nest& nest, StageSchedules& schedules, const Target& target);

}  // namespace hone
