#pragma once

#include <functional>
#include <future>
#include <optional>
#include <utility>

#include "base/status_macros.h"
#include "server/leases/lease_queue.h"
#include "tuner/measurer.h"

namespace hone {

// One job's view of a lease queue. The tuning loop stores each result before it asks for the next,
// so Next() first tells the previous result's worker that it is stored.
class QueueMeasurer : public Measurer {
 public:
  // `checkpoint` runs before a worker is told, to store the job's own account of the result.
  QueueMeasurer(LeaseQueue& queue, int priority, std::function<absl::Status()> checkpoint)
      : queue_(queue),
        device_(queue.BestDevice()),
        tenant_(queue.Join(priority)),
        checkpoint_(std::move(checkpoint)) {}
  QueueMeasurer(const QueueMeasurer&) = delete;
  QueueMeasurer& operator=(const QueueMeasurer&) = delete;
  ~QueueMeasurer() override {
    if (unanswered_) unanswered_->set_value(false);
    queue_.Quit(tenant_);
  }

  const v1::Device& device() const override { return device_; }
  int Capacity() override { return queue_.Capacity(tenant_); }
  void Submit(v1::MeasureRequest request) override { queue_.Submit(tenant_, std::move(request)); }
  void CancelAll() override { queue_.CancelAll(tenant_); }
  // Counts from the first call, so that a slow set-up on a busy server does not use up the budget.
  absl::Duration Elapsed() override {
    const absl::Duration elapsed = queue_.Elapsed(tenant_);
    if (!start_) start_ = elapsed;
    return elapsed - *start_;
  }

  absl::StatusOr<std::optional<v1::MeasureResult>> Next(absl::Duration patience) override {
    HONE_RETURN_IF_ERROR(Acknowledge());
    HONE_ASSIGN_OR_RETURN(auto delivery, queue_.Next(tenant_, patience));
    if (!delivery) return std::nullopt;
    unanswered_ = std::move(delivery->stored);
    return std::move(delivery->result);
  }

  // Tells the worker of the last result that it is stored. Call it when the loop has succeeded.
  absl::Status Acknowledge() {
    if (!unanswered_) return absl::OkStatus();
    HONE_RETURN_IF_ERROR(checkpoint_());
    std::exchange(unanswered_, std::nullopt)->set_value(true);
    return absl::OkStatus();
  }

 private:
  LeaseQueue& queue_;
  const v1::Device device_;
  LeaseQueue::Tenant& tenant_;
  std::function<absl::Status()> checkpoint_;
  std::optional<std::promise<bool>> unanswered_;
  std::optional<absl::Duration> start_;
};

}  // namespace hone
