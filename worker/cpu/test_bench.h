#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/jit/loaded_kernel.h"
#include "compiler/usable_cores.h"

namespace hone {

using KernelCompiler =
    std::function<absl::StatusOr<CompiledKernel>(const Subgraph&, const Schedule&, const Target&)>;

struct ReadyKernel {
  CompiledKernel compiled;
  LoadedKernel code;
};

// One timed run.
struct Sample {
  double seconds = 0;
  bool disturbed = false;  // a thread had to wait for its core
};

// What the worker's child measures with: its threads, its clock and its watchdog.
class TestBench {
 public:
  TestBench(Target target, int threads, double time_limit, KernelCompiler compiler);
  TestBench(const TestBench&) = delete;
  TestBench& operator=(const TestBench&) = delete;
  ~TestBench();

  const Target& target() const { return target_; }
  int cores() const { return cores_; }
  ThreadPool& pool() { return pool_; }

  // SIGALRM ends the process unless it calls again within the time limit plus `seconds`.
  void Allow(double seconds) const;
  static void StopWatchdog();

  // Ready to run at the subgraph's point. Thread-safe.
  absl::StatusOr<ReadyKernel> Compile(const Subgraph& subgraph, const std::string& schedule) const;

  Sample Time(const std::function<void()>& run) const;

  // Puts weights as far from the core as they are in a model with this many bytes of them, and
  // activations near it.
  void EvictCaches(std::span<const Bytes> weights, std::span<const Bytes> activations,
                   int64_t model_weight_bytes) const;

 private:
  double SecondsWaitedForCores() const;

  Target target_;
  double time_limit_;
  KernelCompiler compiler_;
  int cores_ = UsableCores();
  ThreadPool pool_;
  std::vector<int> schedule_statistics_;  // an open file for each thread of the pool
  Bytes ballast_;                         // reading it empties the level 2 cache
};

// A generous time for one run of the subgraph by slow code.
double SlowRunSeconds(const Subgraph& subgraph);

}  // namespace hone
