#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hone {

// How far one task's search has come.
struct TaskProgress {
  double calls = 1;    // in a mean request
  double seconds = 0;  // of one call with the best schedule; an estimate until `trials` > 0
  double roofline_seconds = 0;  // its roofline
  int64_t trials = 0;           // measured or under way
  int64_t stale_trials = 0;     // since the last gain beyond the noise
  double seconds_per_trial = 1;
};

// How many trials without a gain end the search. A task with more of the model's time gets more.
int64_t Patience(const TaskProgress& progress, double model_seconds);

// "roofline", "negligible" or "converged", if nothing is left to gain.
std::optional<std::string> ReasonToStop(const TaskProgress& progress, double model_seconds);

}  // namespace hone
