#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/cpu/emit/compile_kernel.h"

struct HonePool;

namespace hone {

// The threads and scratch that kernels run with: the same pool that ships in each library. Use it
// from one thread at a time, which counts as one of `threads`.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  int threads() const { return threads_; }

 private:
  friend class LoadedKernel;

  int threads_;
  std::unique_ptr<HonePool, void (*)(HonePool*)> pool_;
  Bytes scratch_;  // grows to what the largest kernel needs
};

// A kernel's machine code in this process, until the object is destroyed. The kernel must have been
// compiled for a target that the host can run. Kernels may use the same symbol names.
class LoadedKernel {
 public:
  // A kernel with sizes must have them bound. Thread-safe.
  static absl::StatusOr<LoadedKernel> Load(const CompiledKernel& kernel);
  LoadedKernel(LoadedKernel&&) noexcept;
  LoadedKernel& operator=(LoadedKernel&&) noexcept;
  ~LoadedKernel();

  // `inputs` are the subgraph's operands and then the kernel's prepared constants. OutOfRange if
  // the kernel met an index outside its tensor, and Aborted if the data do not suit its algorithm.
  absl::Status Run(std::span<const void* const> inputs, void* result, ThreadPool& pool) const;

  // The same in the caller's scratch, which it may fence with guard zones. Both are aligned to 64
  // bytes; `thread_scratch` holds the kernel's thread_scratch_bytes, rounded up to 64, for each
  // thread of the pool.
  absl::Status Run(std::span<const void* const> inputs, void* result, ThreadPool& pool,
                   void* shared_scratch, void* thread_scratch) const;

 private:
  struct Code;
  explicit LoadedKernel(std::unique_ptr<Code> code);

  std::unique_ptr<Code> code_;
};

}  // namespace hone
