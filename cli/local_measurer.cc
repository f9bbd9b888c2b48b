#include "cli/local_measurer.h"

#include "absl/time/clock.h"
#include "base/status_macros.h"

namespace hone {

absl::StatusOr<std::optional<v1::MeasureResult>> LocalMeasurer::Next(absl::Duration patience) {
  if (!running_.valid()) {
    if (waiting_.empty()) {
      absl::SleepFor(patience);
      return std::nullopt;
    }
    running_ = std::async(std::launch::async, [this, request = std::move(waiting_.front())] {
      return worker_.Measure(request, [this] { return cancelled_.load(); });
    });
    waiting_.pop_front();
  }
  if (running_.wait_for(absl::ToChronoMicroseconds(patience)) != std::future_status::ready) {
    return std::nullopt;
  }
  HONE_ASSIGN_OR_RETURN(v1::MeasureResult result, running_.get());
  return result;
}

void LocalMeasurer::Stop() {
  waiting_.clear();
  if (!running_.valid()) return;
  cancelled_ = true;
  running_.get().IgnoreError();
  cancelled_ = false;
}

}  // namespace hone
