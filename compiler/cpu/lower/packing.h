#pragma once

#include "compiler/cpu/schedule/nest.h"

namespace hone {

// Adds a stage, with its schedule, for each operand that a schedule packs. The copy holds the
// operand in the order that the register tiles read it. That of a constant is prepared.
void PackOperands(Nest& nest, StageSchedules& schedules, const Target& target);

}  // namespace hone
