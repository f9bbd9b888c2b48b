#include "tuner/allocation.h"

#include <algorithm>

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

}  // namespace

double GainRate(const Standing& standing) {
  // A roofline is a bound and not a promise: far from it, the distance says little. Searches gain
  // about as much with each doubling of their trials, and less while they fail to gain.
  const double hope = 0.3 * std::clamp(Headroom(standing), 0.02, 0.4) /
                      static_cast<double>(4 + standing.trials) /
                      (1 + static_cast<double>(standing.stale_trials) / 16);
  const double momentum = 0.15 * std::min(standing.recent_gain, Headroom(standing)) / 16;
  return standing.calls * standing.seconds * (hope + momentum) / standing.seconds_per_trial;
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
