#pragma once

#include "compiler/kernel/estimate.h"
#include "compiler/kernel/nest.h"

namespace hone {

// Prices a valid schedule by its instructions, its traffic between caches and its parallel balance.
Estimate EstimateSchedule(const Nest& nest, const StageSchedules& schedules, const Target& target,
                          int threads);

}  // namespace hone
