#pragma once

#include <vector>

#include "compiler/cpu/schedule/nest.h"

namespace hone {

// Part of an axis. It may reach past either end; only what lies inside is computed.
struct Span {
  Index origin;
  Index size;
};
using Region = std::vector<Span>;  // by output axis

// A run's own extents, or those at the subgraph's point.
enum class Extents : uint8_t { kAny, kAtPoint };

// By output axis, how many cache tiles a whole stage has at the subgraph's point.
std::vector<int64_t> TileCounts(const StageFacts& facts, const StageSchedule& schedule);

// By tensor, what each stage of a step computes for one cache tile of the last. The regions
// of tile stages hold all that their readers need, rounded outward to whole register tiles. If the
// step streams, they are for one block of `keys`.
std::vector<Region> RegionsOf(const Nest& nest, const StageSchedules& schedules,
                              const StepStages& step, Region tile, const Span& keys,
                              Extents extents);

}  // namespace hone
