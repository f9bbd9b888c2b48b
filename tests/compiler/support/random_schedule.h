#pragma once

#include <random>

#include "compiler/cpu/space/space.h"

namespace hone {

// Random changes to a schedule: anything that is valid, and not only what the space would offer.
Schedule Scramble(const ScheduleSpace& space, Schedule schedule, std::mt19937_64& random);

}  // namespace hone
