#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target.h"
#include "compiler/ir/ir_dump.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Timings hold for one version only. Raise it with any change to the generated code.
inline constexpr int kCodegenRevision = 3;
// The revision and LLVM's major version, such as "3-llvm19".
std::string CodegenVersion();

// Machine code for one scheduled subgraph; runtime/kernel_abi.h says how to call it.
struct CompiledKernel {
  struct Step {
    std::string symbol;  // of a HoneStepFunction
    Index tasks;         // its work items
  };

  std::string object;  // position-independent ELF
  std::vector<Step> steps;
  // Packed and transformed weights, to be computed once with PlainSchedule. Each takes the same
  // operands as the kernel, and reads only those that are constants there.
  std::vector<Subgraph> prepared;
  // By operand. One that the kernel does not read may be null.
  std::vector<bool> reads_operand;
  Index shared_scratch_bytes;
  Index thread_scratch_bytes;
  std::vector<int64_t> sizes;  // by id, once they are bound

  // Makes its counts of work items and bytes constants, for a run with these sizes.
  void BindSizes(std::span<const int64_t> values);
};

// InvalidArgument if the schedule does not fit. Symbols start with `name`. Thread-safe.
absl::StatusOr<CompiledKernel> CompileKernel(const Subgraph& subgraph, const Schedule& schedule,
                                             const Target& target, std::string_view name,
                                             const IrDump& dump = {});

}  // namespace hone
