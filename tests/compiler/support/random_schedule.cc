#include "tests/compiler/support/random_schedule.h"

namespace hone {

Schedule Scramble(const ScheduleSpace& space, Schedule schedule, std::mt19937_64& random) {
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
  for (int attempt = 0; attempt < 60; ++attempt) {
    Schedule changed = schedule;
    StageSchedule& stage = changed.stages[below(changed.stages.size())];
    const size_t rank = stage.registers.size();
    const int choice = below(8);
    if (choice == 0) stage.vector_axis = below(rank + 4) - 1;
    if (choice == 1 && rank > 0) stage.registers[below(rank)] = 1 + below(3);
    if (choice == 2 && !stage.tile.empty()) stage.tile[below(rank)] = below(4);
    if (choice == 3) stage.unroll = 1 + below(5);
    if (choice == 4) stage.reduction_block = below(8);
    if (choice == 5) stage.packing = static_cast<Packing>(below(3));
    if (choice == 6) {
      stage.prefetch = below(2) == 0;
      stage.vector_outer = below(2) == 0;
    }
    if (choice == 7) stage.tiles_vector_outer = !stage.tiles_vector_outer;
    if (space.Validate(changed).ok()) schedule = changed;
  }
  return schedule;
}

}  // namespace hone
