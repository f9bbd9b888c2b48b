#pragma once

#include <vector>

#include "compiler/kernel/nest.h"

namespace hone {

// Part of an axis. It may reach past either end; only what lies inside is computed.
struct Span {
  Index origin;
  int64_t size = 0;
};
using Region = std::vector<Span>;  // by output axis

// By output axis, how many cache tiles a whole stage has.
std::vector<int64_t> TileCounts(const StageFacts& facts, const StageSchedule& schedule);

// By tensor, what each stage of a step computes for the cache tile with these numbers. The regions
// of tile stages hold all that their readers need, rounded outward to whole register tiles.
std::vector<Region> RegionsOf(const Nest& nest, const StageSchedules& schedules,
                              const StepStages& step, const Indices& tile_numbers);

}  // namespace hone
