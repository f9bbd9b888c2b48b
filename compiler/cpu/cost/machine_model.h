#pragma once

#include "compiler/cpu/cost/estimate.h"
#include "compiler/cpu/schedule/nest.h"

namespace hone {

// Prices a valid schedule by its instructions, its traffic between caches and its parallel balance.
Estimate EstimateSchedule(const Nest& nest, const StageSchedules& schedules, const Target& target,
                          int threads);

}  // namespace hone
