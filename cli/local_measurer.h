#pragma once

#include <atomic>
#include <deque>
#include <future>

#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "tuner/measurer.h"
#include "worker/local_worker.h"

namespace hone {

// This machine, with one request at a time, so that nothing else of Hone's runs while it times.
class LocalMeasurer final : public Measurer {
 public:
  explicit LocalMeasurer(LocalWorker worker) : worker_(std::move(worker)) {}
  ~LocalMeasurer() override { CancelAll(); }

  void RestartClock() { clock_ = Stopwatch(); }

  const v1::Device& device() const override { return worker_.device(); }
  int Capacity() override { return 1; }
  void Submit(v1::MeasureRequest request) override { waiting_.push_back(std::move(request)); }
  absl::Duration Elapsed() override {
    return worker_.first_wait() + absl::Seconds(clock_.Seconds());
  }

  absl::StatusOr<std::optional<v1::MeasureResult>> Next(absl::Duration patience) override {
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

  void CancelAll() override {
    waiting_.clear();
    if (!running_.valid()) return;
    cancelled_ = true;
    running_.get().IgnoreError();
    cancelled_ = false;
  }

 private:
  LocalWorker worker_;
  Stopwatch clock_;
  std::deque<v1::MeasureRequest> waiting_;
  std::atomic<bool> cancelled_ = false;
  std::future<absl::StatusOr<v1::MeasureResult>> running_;
};

}  // namespace hone
