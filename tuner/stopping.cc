#include "tuner/stopping.h"

#include <algorithm>

namespace hone {
namespace {

constexpr double kAtRoofline = 0.04;   // of headroom
constexpr double kNegligible = 0.001;  // of the model's time

double Headroom(const TaskProgress& progress) {
  return std::clamp(1 - progress.roofline_seconds / progress.seconds, 0.0, 1.0);
}

double ShareOfModel(const TaskProgress& progress, double model_seconds) {
  return progress.calls * progress.seconds / model_seconds;
}

}  // namespace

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
