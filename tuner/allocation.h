#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hone {

// Where a subgraph's search stands: all that decides its share of the budget.
struct TaskProgress {
  double calls = 1;          // in a mean request
  double seconds = 0;        // of one call with the best schedule; an estimate until `trials` > 0
  double floor_seconds = 0;  // its roofline
  int64_t trials = 0;        // measured or under way
  int64_t stale_trials = 0;  // since the last gain beyond the noise
  double recent_gain = 0;    // the share of its time that the last 16 trials took off
  double seconds_per_trial = 1;
  // The share of its time that each of its first trials should take off, by the cost model.
  std::optional<double> prospect;
};

// The seconds that the whole model is expected to gain for each second spent on this subgraph.
double GainRate(const TaskProgress& progress);

// How many trials without a gain end the search. A subgraph that weighs more gets more.
int64_t Patience(const TaskProgress& progress, double model_seconds);

// "roofline", "negligible" or "converged", if nothing is left to gain.
std::optional<std::string> ReasonToStop(const TaskProgress& progress, double model_seconds);

}  // namespace hone
