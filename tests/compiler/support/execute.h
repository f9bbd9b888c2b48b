#pragma once

#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target.h"
#include "compiler/ir/subgraph.h"
#include "compiler/model.h"

namespace hone {

// The host, made to lower as that target would.
Target HostAs(const char* name);
// The host as itself, and as each other instruction set.
std::vector<Target> TargetsThatRunHere();

// Runs on two threads. Every buffer ends at a page that cannot be touched, and those that are
// written start as NaN after a guard zone. DataLoss if that zone changes.
absl::StatusOr<Bytes> RunFenced(const Subgraph& subgraph, const Schedule& schedule,
                                const Target& target, std::span<const Bytes> operands);

// The same for a kernel whose sizes are bound.
absl::StatusOr<Bytes> RunFenced(const CompiledKernel& compiled, int64_t result_bytes,
                                std::span<const Bytes> operands);

// The subgraph with fixed shapes, for these sizes in place of its point.
Subgraph AtSizes(Subgraph subgraph, std::span<const int64_t> sizes);

using CallRunner = std::function<Bytes(const Subgraph& subgraph, std::span<const Bytes> operands)>;
// Makes the plan's calls in order, each with its first variant, in an arena as the plan lays it
// out. Returns the outputs.
std::vector<Bytes> RunPlan(const Model& model, std::span<const Bytes> inputs, const CallRunner& run,
                           std::span<const int64_t> sizes = {});

// The result of a subgraph, or the outputs of a graph, by the interpreter.
Bytes Interpret(const Subgraph& subgraph, std::span<const Bytes> operands);
std::vector<Bytes> Interpret(const Graph& graph, std::span<const Bytes> inputs);

// Of float32 data: the largest difference over the largest expected magnitude. NaN counts as wrong.
double ScaledError(const Bytes& actual, const Bytes& expected);

}  // namespace hone
