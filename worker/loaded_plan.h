#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/plan.pb.h"
#include "worker/cpu/test_bench.h"
#include "worker/output_check.h"

namespace hone {

// A whole model with several variants of each task's kernel. Its memory is laid out as in a
// library, but the weights are made up after packing, so its times are true and its results mean
// nothing.
class LoadedPlan {
 public:
  // `schedules` holds the variants by task. The plan and the bench must outlive the object.
  static absl::StatusOr<LoadedPlan> Load(const v1::Plan& plan,
                                         const std::vector<std::vector<std::string>>& schedules,
                                         TestBench& bench);

  // Runs the model with one variant for each call, and notes how long each call took.
  Sample Run(const std::vector<int>& variants, std::vector<double>& call_seconds);

 private:
  struct Call {
    std::vector<std::vector<const void*>> inputs;  // by variant
    void* result = nullptr;
  };

  LoadedPlan(const v1::Plan& plan, TestBench& bench) : plan_(plan), bench_(bench) {}
  absl::Status Compile(const std::vector<std::vector<std::string>>& schedules);
  absl::StatusOr<char*> AddressOf(const v1::Plan::Operand& operand, int64_t bytes);
  char* PreparedMemory(const v1::Plan::Call& call);
  absl::StatusOr<Call> Bind(const v1::Plan::Call& call);

  const v1::Plan& plan_;
  TestBench& bench_;
  std::vector<Subgraph> subgraphs_;                               // at their points
  std::vector<std::vector<std::optional<ReadyKernel>>> kernels_;  // by task and variant
  GuardedBuffer arena_;
  std::map<int, Bytes> buffers_;           // outside the arena, and made when first read
  std::map<std::string, Bytes> prepared_;  // by task and constant operands; variants share it
  std::vector<Call> calls_;
  double slow_run_seconds_ = 0;
};

}  // namespace hone
