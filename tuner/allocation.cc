#include "tuner/allocation.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr double kAtRoofline = 0.04;   // of headroom
constexpr double kNegligible = 0.001;  // of the model's time

double Headroom(const TaskProgress& progress) {
  return std::clamp(1 - progress.floor_seconds / progress.seconds, 0.0, 1.0);
}

double ShareOfModel(const TaskProgress& progress, double model_seconds) {
  return progress.calls * progress.seconds / model_seconds;
}

// The share of its time that the next trial should take off. The constants fit recorded searches.
double GainOfTrial(const TaskProgress& progress) {
  // A roofline is a bound and not a promise, so the distance says little.
  const double room = std::pow(std::clamp(Headroom(progress), 0.02, 0.4) / 0.25, 0.25);
  // The cost model foresees what the first batch gains, at a quarter of its word, and no later one.
  if (progress.trials == 0 && progress.prospect) return room * *progress.prospect / 4;
  const auto trials = static_cast<double>(4 + progress.trials);
  const auto stale = static_cast<double>(progress.stale_trials);
  const double hope = 0.14 * room / (trials * trials) / (1 + stale / 64);
  return hope + 0.03 * progress.recent_gain / trials;
}

}  // namespace

double GainRate(const TaskProgress& progress) {
  return progress.calls * progress.seconds * GainOfTrial(progress) / progress.seconds_per_trial;
}

int64_t Patience(const TaskProgress& progress, double model_seconds) {
  return static_cast<int64_t>(std::min(32 + 640 * ShareOfModel(progress, model_seconds), 128.0));
}

std::optional<std::string> ReasonToStop(const TaskProgress& progress, double model_seconds) {
  if (progress.trials == 0) return std::nullopt;
  if (Headroom(progress) < kAtRoofline && progress.stale_trials >= 8) return "roofline";
  if (ShareOfModel(progress, model_seconds) < kNegligible) return "negligible";
  if (progress.stale_trials >= Patience(progress, model_seconds)) return "converged";
  return std::nullopt;
}

}  // namespace hone
