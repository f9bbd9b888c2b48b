#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/subgraph.h"

namespace hone {

// Code for one scheduled subgraph; runtime/kernel_abi.h and runtime/gpu/driver.h say how to call
// it.
struct CompiledKernel {
  struct Step {
    std::string symbol;  // of a HoneStepFunction
    Index work_items;
    int threads = 0;  // of each block of a GPU
    int64_t shared_bytes = 0;
  };

  std::string object;  // position-independent ELF, or PTX or OpenCL C
  std::vector<Step> steps;
  std::set<std::string> features;  // that it needs beyond those of all the device's code
  // Packed and transformed weights, to be computed once with PlainSchedule. Each takes the same
  // operands as the kernel, and reads only those that are constants there.
  std::vector<Subgraph> prepared;
  // By operand. One that the kernel does not read may be null.
  std::vector<bool> reads_operand;
  Index shared_scratch_bytes;
  Index thread_scratch_bytes;
  std::vector<int64_t> sizes;  // by id, once they are bound

  // Makes its counts of work items and bytes constants, for a run with these sizes.
  void BindSizes(std::span<const int64_t> values) {
    for (Step& step : steps) step.work_items = step.work_items.BindSizes(values);
    shared_scratch_bytes = shared_scratch_bytes.BindSizes(values);
    thread_scratch_bytes = thread_scratch_bytes.BindSizes(values);
    sizes.assign(values.begin(), values.end());
  }
};

}  // namespace hone
