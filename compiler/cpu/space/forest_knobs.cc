#include "compiler/cpu/space/forest_knobs.h"

#include <algorithm>

#include "base/integers.h"
#include "compiler/cpu/schedule/forest_loops.h"

namespace hone {
namespace {

constexpr int64_t kLargestTile = 1024;
constexpr std::pair<int64_t, int64_t> kRowsAndTrees[] = {{1, 4}, {1, 8}, {1, 12}, {2, 4}, {4, 1},
                                                         {4, 2}, {6, 1}, {8, 1},  {8, 2}, {12, 1}};

// The schedule with about so many rows in a tile.
StageSchedule WithTile(StageSchedule schedule, int64_t rows, int lanes) {
  const int64_t cell = schedule.registers[0] * (schedule.vector_axis == 0 ? lanes : 1);
  schedule.tile = {CeilDiv(std::min(rows, kLargestTile), cell)};
  return schedule;
}

}  // namespace

StageSchedule NormalizeForest(const StageFacts& facts, const StageSchedule& schedule) {
  const std::optional<ForestLoops> loops = ForestLoopsOf(schedule, facts.lanes);
  StageSchedule normal = schedule;
  if (!loops || schedule.registers.empty()) normal = {.registers = {1}, .tile = {256}, .unroll = 8};
  // Rows beyond those that it is tuned at may still come, but only scratch depends on that.
  const int64_t cell = ForestLoopsOf(normal, facts.lanes)->cell;
  normal.tile[0] =
      std::clamp<int64_t>(CeilDiv(facts.shape[0].range().max, cell), 1, normal.tile[0]);
  return normal;
}

std::vector<StageSchedule> ForestVariations(const StageFacts& facts, const StageSchedule& schedule,
                                            Knob knob) {
  const ForestLoops loops = *ForestLoopsOf(schedule, facts.lanes);
  std::vector<StageSchedule> all;
  if (knob == Knob::kRegisters) {
    for (const auto& [rows, trees] : kRowsAndTrees) {
      all.push_back(WithTile({.registers = {rows}, .unroll = trees, .reduction_block = loops.steps},
                             loops.tile, facts.lanes));
    }
    for (const int64_t vectors : {2, 4, 8}) {
      all.push_back(WithTile({.vector_axis = 0, .registers = {vectors}}, loops.tile, facts.lanes));
    }
  } else if (knob == Knob::kTile) {
    for (int64_t rows = 1; rows <= kLargestTile; rows *= 2) {
      all.push_back(WithTile(schedule, rows, facts.lanes));
      if (rows >= facts.extents[0]) break;
    }
  } else if (knob == Knob::kBlock && !loops.sweeps) {
    for (const int64_t steps : {0, 1, 2, 3, 4}) all.emplace_back(schedule).reduction_block = steps;
  }
  return all;
}

}  // namespace hone
