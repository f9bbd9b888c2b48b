// Runs kernels on the emulator, or on OpenCL if HONE_TEST_OPENCL gives a number of seeds.
#pragma once

#include "compiler/gpu/target.h"
#include "worker/gpu/queue.h"

namespace hone::gpu {

int OpenClSeeds();
// Those that differ in the code that they get.
std::vector<Target> TargetsToTest();

CompiledKernel Compile(const Subgraph& subgraph, const std::string& schedule, const Target& target);

// Each buffer is an allocation of its exact size, and the result starts as NaN. Whatever the
// emulator or Oclgrind finds is an error. The kernel's sizes must be bound.
absl::StatusOr<Bytes> RunOnGpu(const CompiledKernel& kernel, int64_t result_bytes,
                               std::span<const Bytes> operands);

}  // namespace hone::gpu
