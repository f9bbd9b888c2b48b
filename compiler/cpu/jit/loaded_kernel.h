#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "runtime/cpu/pool.h"

namespace hone {

// A kernel's machine code in this process, until the object is destroyed. The kernel must have been
// compiled for a target that the host can run. Kernels may use the same symbol names.
class LoadedKernel {
 public:
  // A kernel with sizes must have them bound. Thread-safe.
  static absl::StatusOr<LoadedKernel> Load(const CompiledKernel& kernel);

 private:
  friend class ThreadPool;

  std::shared_ptr<void> code_;
  std::vector<std::pair<HoneStepFunction*, int64_t>> steps_;  // each with its count of work items
  std::vector<int64_t> sizes_;
  int64_t shared_scratch_bytes_ = 0;
  int64_t thread_scratch_bytes_ = 0;
};

struct KernelCall {
  const LoadedKernel* kernel;
  std::vector<const void*> inputs;  // the subgraph's operands, then the kernel's prepared constants
  void* result;
};

// Runs loaded kernels with the executor and the threads that ship in each library. Use it from one
// thread at a time, which counts as one of `threads`.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  int threads() const { return threads_; }

  struct ScratchBytes {
    int64_t shared = 0;
    int64_t threads = 0;  // of all the threads together
  };
  ScratchBytes ScratchFor(std::span<const KernelCall> calls) const;

  // Makes every call, in the caller's scratch, which is aligned to 64 bytes. Adds the time of each
  // to `seconds`, unless that is null. Returns the first fault: OutOfRange for an index outside its
  // tensor, or Aborted for data that do not suit the algorithm, since there are no fallbacks here.
  absl::Status Run(std::span<const KernelCall> calls, char* shared_scratch, char* thread_scratch,
                   double* seconds = nullptr);

  // Leaves each thread with its contiguous share of the memory in its own cache, as a step that
  // wrote it would. The contents stay.
  void Distribute(char* data, int64_t bytes);

 private:
  int threads_;
  std::unique_ptr<HonePool, void (*)(HonePool*)> pool_;
};

}  // namespace hone
