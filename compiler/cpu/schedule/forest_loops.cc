#include "compiler/cpu/schedule/forest_loops.h"

namespace hone {

std::optional<ForestLoops> ForestLoopsOf(const StageSchedule& schedule, int lanes) {
  constexpr int64_t kMaxChains = 16;
  constexpr int64_t kMaxSteps = 8;
  constexpr int64_t kMaxCells = 1024;
  if (schedule == StageSchedule{}) return ForestLoops{};
  if (schedule.registers.size() != 1 || schedule.tile.size() != 1) return std::nullopt;
  const auto within = [](int64_t value, int64_t most) { return value >= 1 && value <= most; };
  if (!within(schedule.registers[0], kMaxChains) || !within(schedule.tile[0], kMaxCells) ||
      !within(schedule.unroll, kMaxChains / schedule.registers[0]) ||
      schedule.reduction_block < 0 || schedule.reduction_block > kMaxSteps) {
    return std::nullopt;
  }
  StageSchedule used{.registers = schedule.registers, .tile = schedule.tile};
  if (schedule.vector_axis == 0) {
    used.vector_axis = 0;
  } else {
    used.unroll = schedule.unroll;
    used.reduction_block = schedule.reduction_block;
  }
  if (used != schedule) return std::nullopt;
  const int64_t cell = schedule.registers[0] * (schedule.vector_axis == 0 ? lanes : 1);
  return ForestLoops{.sweeps = schedule.vector_axis == 0,
                     .registers = schedule.registers[0],
                     .cell = cell,
                     .tile = cell * schedule.tile[0],
                     .trees = schedule.unroll,
                     .steps = schedule.reduction_block};
}

}  // namespace hone
