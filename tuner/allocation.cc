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

// The share of its time that the next trial should take off.
double GainOfTrial(const Standing& standing) {
  // A roofline is a bound and not a promise: far from it, the distance says little.
  const double room = std::clamp(Headroom(standing), 0.02, 0.4);
  const auto stale = static_cast<double>(standing.stale_trials);
  if (standing.prospect) return std::min(*standing.prospect, room / 2) / (1 + stale / 64);
  // Searches gain about as much with each doubling of their trials, and less while they fail to.
  const double hope = 0.3 * room / static_cast<double>(4 + standing.trials) / (1 + stale / 16);
  const double momentum = 0.15 * std::min(standing.recent_gain, Headroom(standing)) / 16;
  return hope + momentum;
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
