#pragma once

#include <vector>

#include "compiler/cpu/schedule/nest.h"
#include "compiler/cpu/space/knobs.h"

namespace hone {

// As StageKnobs::Normalize and its variations, for a forest.
StageSchedule NormalizeForest(const StageFacts& facts, const StageSchedule& schedule);
std::vector<StageSchedule> ForestVariations(const StageFacts& facts, const StageSchedule& schedule,
                                            Knob knob);

}  // namespace hone
