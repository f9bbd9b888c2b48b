#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/cgroup_memory.h"
#include "base/child_process.h"
#include "hone/v1/trial.pb.h"
#include "worker/core_lock.h"
#include "worker/device.h"

namespace hone {

struct LocalWorkerOptions {
  v1::Device device;  // without a roofline
  DeviceOpener open;  // the same as `program` gives to ServeTrials
  int gpu = 0;
  // For one compilation or run, on top of an allowance for the size of the work.
  absl::Duration time_limit = absl::Seconds(5);
  int64_t memory_limit_bytes = int64_t{2} << 30;    // likewise
  std::string program = "/proc/self/exe";           // its main must call ServeTrials
  absl::Duration roofline_patience = kLongestTurn;  // for a turn on the cores
  CoreLock::OnWait on_wait;  // called on the thread that waits in Create or Measure
};

// Compiles, checks and times on this machine, in a child process that it replaces when it dies.
// Workers on one host, in any process, take turns on the cores that they share. Use it from one
// thread at a time.
class LocalWorker {
 public:
  // Measures the roofline. Fails if the device does not open.
  static absl::StatusOr<LocalWorker> Create(LocalWorkerOptions options);

  const v1::Device& device() const { return options_.device; }
  // How long Create waited for its turn.
  absl::Duration first_wait() const { return first_wait_; }

  // Blocks. A crash, hang or wrong output is part of the result; an error means that this worker
  // is at fault, or the request malformed. Cancelled soon after `cancelled` turns true.
  absl::StatusOr<v1::MeasureResult> Measure(const v1::MeasureRequest& request,
                                            const std::function<bool()>& cancelled = {});

 private:
  struct Attempt;
  explicit LocalWorker(LocalWorkerOptions options) : options_(std::move(options)) {}

  absl::Status StartChild();
  absl::StatusOr<Attempt> Try(const v1::MeasureRequest& request,
                              const std::function<bool()>& cancelled);
  absl::StatusOr<v1::MeasureResult> MeasureOneByOne(const v1::BatchRequest& batch,
                                                    const std::function<bool()>& cancelled);

  LocalWorkerOptions options_;
  absl::Duration first_wait_;
  CgroupMemory cgroup_;
  std::unique_ptr<ChildProcess> child_;
};

}  // namespace hone
