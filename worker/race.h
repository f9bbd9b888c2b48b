#pragma once

#include <functional>
#include <vector>

#include "worker/cpu/test_bench.h"

namespace hone {

struct RaceResult {
  std::vector<double> seconds;  // by runner
  bool noisy = false;
};

// Times runner 0, the baseline, and the others in turn, and drops those that fall behind. A runner
// comes out faster than the baseline only if a second series of runs confirms the leader.
// `first_seconds` are from a run of each that may have been cold.
RaceResult Race(const std::vector<double>& first_seconds, const std::function<Sample(int)>& run);

}  // namespace hone
