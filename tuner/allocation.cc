#include "tuner/allocation.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

constexpr double kAtRoofline = 0.04;   // of headroom
constexpr double kNegligible = 0.001;  // of the model's time

double Headroom(const Standing& standing) {
  return std::clamp(1 - standing.floor_seconds / standing.seconds, 0.0, 1.0);
}

double ShareOfModel(const Standing& standing, double model_seconds) {
  return standing.calls * standing.seconds / model_seconds;
}

// The share of its time that the next trial should take off. The constants fit recorded searches.
double GainOfTrial(const Standing& standing) {
  // A roofline is a bound and not a promise, so the distance says little.
  const double room = std::pow(std::clamp(Headroom(standing), 0.02, 0.4) / 0.25, 0.25);
  // The cost model foresees what the first batch gains, at a quarter of its word, and no later one.
  if (standing.trials == 0 && standing.prospect) return room * *standing.prospect / 4;
  const auto trials = static_cast<double>(4 + standing.trials);
  const auto stale = static_cast<double>(standing.stale_trials);
  const double hope = 0.14 * room / (trials * trials) / (1 + stale / 64);
  return hope + 0.03 * standing.recent_gain / trials;
}

}  // namespace

double GainRate(const Standing& standing) {
  return standing.calls * standing.seconds * GainOfTrial(standing) / standing.seconds_per_trial;
}

int64_t Patience(const Standing& standing, double model_seconds) {
  return static_cast<int64_t>(std::min(32 + 640 * ShareOfModel(standing, model_seconds), 128.0));
}

std::optional<std::string> ReasonToStop(const Standing& standing, double model_seconds) {
  if (standing.trials == 0) return std::nullopt;
  if (Headroom(standing) < kAtRoofline && standing.stale_trials >= 8) return "roofline";
  if (ShareOfModel(standing, model_seconds) < kNegligible) return "negligible";
  if (standing.stale_trials >= Patience(standing, model_seconds)) return "converged";
  return std::nullopt;
}

}  // namespace hone
