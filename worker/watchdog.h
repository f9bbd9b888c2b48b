#pragma once

#include <sys/time.h>

#include "absl/time/time.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Ends this process with SIGALRM when a compilation or a run hangs. By default it does nothing.
class Watchdog {
 public:
  explicit Watchdog(double time_limit = 0) : time_limit_(time_limit) {}

  // The next call must come within the time limit plus `seconds`.
  void Allow(double seconds) const { SetAlarm(time_limit_ + seconds); }
  // LLVM takes longer than any kernel, above all on a busy machine.
  void AllowCompilation() const { Allow(3 * time_limit_); }
  void Stop() const { SetAlarm(0); }

 private:
  void SetAlarm(double seconds) const {
    const itimerval timer{.it_value = absl::ToTimeval(absl::Seconds(seconds))};
    if (time_limit_ > 0) setitimer(ITIMER_REAL, &timer, nullptr);
  }

  double time_limit_;
};

// A generous time for one run of the subgraph: 0.2 GFLOP/s, and 20 MB/s of memory.
inline double SlowRunSeconds(const Subgraph& subgraph) {
  const Workload work = WorkloadOf(subgraph);
  return work.flops / 2e8 + (work.constant_bytes + work.activation_bytes) / 2e7;
}

}  // namespace hone
