#include "server/leases/worker_record.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "tuner/final_timing.h"

namespace hone {
namespace {

constexpr absl::Duration kQuarantine = absl::Minutes(15);
constexpr size_t kMaxCauseBytes = 500;

}  // namespace

bool Answers(const v1::MeasureResult& result, const v1::MeasureRequest& request) {
  if (result.id() != request.id() || !std::isfinite(result.device_seconds())) return false;
  if (request.has_batch()) return result.has_batch() && Answers(result.batch(), request.batch());
  return result.has_plan() &&
         (!result.plan().failure().empty() || Answers(result.plan(), request.plan()));
}

int CountFailures(const v1::MeasureResult& result) {
  if (result.has_plan()) return result.plan().failure().empty() ? 0 : kNothingWorked;
  if (result.batch().baseline().outcome() != v1::Trial::OUTCOME_OK) return kNothingWorked;
  return static_cast<int>(std::ranges::count_if(result.batch().trials(), [](const auto& trial) {
    return trial.outcome() != v1::Trial::OUTCOME_OK &&
           trial.outcome() != v1::Trial::OUTCOME_REJECTED;
  }));
}

void WorkerRecord::NoteSuccess() { points_ = std::max(0, points_ - 1); }

void WorkerRecord::Add(int points, std::string cause, absl::Time now) {
  cause.resize(std::min(cause.size(), kMaxCauseBytes));
  last_fault_ = ValidUtf8(cause);
  points_ += points;
  if (points_ < kLimit) return;
  quarantined_until_ = now + kQuarantine;
  points_ = kLimit - kFault;  // one more fault sends it back
}

}  // namespace hone
