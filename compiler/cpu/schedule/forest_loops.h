#pragma once

#include <optional>

#include "compiler/cpu/schedule/schedule.h"

namespace hone {

// What a forest's schedule says. Scalar code *walks* from node to node without branches, in several
// chains at once. With rows in the lanes, it *sweeps*: every split of a tree is tested in turn, and
// moves the rows that have reached it.
struct ForestLoops {
  bool sweeps = false;    // vector=0
  int64_t registers = 1;  // rows, or vectors of them
  int64_t cell = 1;       // rows that go down a tree together
  int64_t tile = 1;       // rows that take a tree before the next one is loaded: a work item
  int64_t trees = 1;      // unroll=: those that a walk takes together
  int64_t steps = 0;      // block=: between a walk's tests for its end; 0 walks the whole depth

  int64_t chains() const { return registers * trees; }
};

// Nothing if the schedule is not one for a forest.
std::optional<ForestLoops> ForestLoopsOf(const StageSchedule& schedule, int lanes);

}  // namespace hone
