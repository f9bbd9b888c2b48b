#pragma once

#include <functional>
#include <vector>

namespace hone {

// One timed run.
struct Sample {
  double seconds = 0;
  bool disturbed = false;
};

struct RaceResult {
  std::vector<double> seconds;  // the baseline's, and then each candidate's
  bool noisy = false;
};

// Times kernel 0, the baseline, and the candidates in turn, and drops those that fall behind. The
// best candidate comes out faster than the baseline only if a second series of runs confirms it.
// `first_seconds` are from a run of each that may have been cold.
RaceResult Race(const std::vector<double>& first_seconds, const std::function<Sample(int)>& run);

}  // namespace hone
