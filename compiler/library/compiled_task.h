#pragma once

#include <optional>
#include <vector>

#include "compiler/backend.h"
#include "hone/v1/plan.pb.h"

namespace hone {

// One task of a plan, ready to be linked.
struct CompiledTask {
  // An operand that the kernel reads in the form that another call prepares.
  struct Borrowed {
    int operand;
    int call;
    const Subgraph* recipe;
  };

  Subgraph subgraph;
  CompiledKernel kernel;
  // The task that does this one's calls again directly, when their data do not suit a kernel.
  std::optional<int> fallback;
  std::optional<Borrowed> borrowed;
};

// The plan's tasks, followed by the fallbacks that they need.
absl::StatusOr<std::vector<CompiledTask>> CompileTasks(const v1::Plan& plan, const Backend& backend,
                                                       const IrDump& dump);

}  // namespace hone
