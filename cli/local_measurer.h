#pragma once

#include <atomic>
#include <deque>
#include <future>

#include "base/stopwatch.h"
#include "tuner/measurer.h"
#include "worker/local_worker.h"

namespace hone {

// This machine, with one request at a time, so that nothing else of Hone's runs while it times.
class LocalMeasurer : public Measurer {
 public:
  explicit LocalMeasurer(LocalWorker worker) : worker_(std::move(worker)) {}
  ~LocalMeasurer() override { Stop(); }

  const v1::Device& device() const override { return worker_.device(); }
  int Capacity() override { return 1; }
  void Submit(v1::MeasureRequest request) override { waiting_.push_back(std::move(request)); }
  absl::StatusOr<std::optional<v1::MeasureResult>> Next(absl::Duration patience) override;
  void CancelAll() override { Stop(); }
  absl::Duration Elapsed() override {
    return worker_.first_wait() + absl::Seconds(clock_.Seconds());
  }

 private:
  void Stop();

  LocalWorker worker_;
  Stopwatch clock_;
  std::deque<v1::MeasureRequest> waiting_;
  std::atomic<bool> cancelled_ = false;
  std::future<absl::StatusOr<v1::MeasureResult>> running_;
};

}  // namespace hone
