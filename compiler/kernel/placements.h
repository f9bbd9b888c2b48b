#pragma once

#include <vector>

#include "compiler/kernel/program.h"
#include "compiler/kernel/schedule.h"

namespace hone {

// The ways to place a program's stages that a search should start from. Nothing else is set in
// them, and some may not be valid.
std::vector<Schedule> StartingPlacements(const Program& program);

}  // namespace hone
