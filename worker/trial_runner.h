#pragma once

#include "hone/v1/trial.pb.h"
#include "worker/batch_runner.h"
#include "worker/device.h"
#include "worker/watchdog.h"

namespace hone {

// Answers requests on a device in this process, which a faulty candidate may bring down.
// LocalWorker runs one in a child process.
class TrialRunner {
 public:
  // The device must outlive the object.
  explicit TrialRunner(Device& device, Watchdog watchdog = Watchdog())
      : device_(device), watchdog_(watchdog), batches_(device, watchdog) {}

  v1::MeasureResult Measure(const v1::MeasureRequest& request);

 private:
  Device& device_;
  Watchdog watchdog_;
  BatchRunner batches_;
};

}  // namespace hone
