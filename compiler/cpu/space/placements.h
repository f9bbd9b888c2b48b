#pragma once

#include <vector>

#include "compiler/cpu/schedule/schedule.h"
#include "compiler/rewrite/stage_graph.h"

namespace hone {

// The ways to place a graph's stages that a search should start from. Nothing else is set in
// them, and some may not be valid.
std::vector<Schedule> StartingPlacements(const StageGraph& graph);

}  // namespace hone
