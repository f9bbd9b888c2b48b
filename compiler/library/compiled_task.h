#pragma once

#include "compiler/codegen/compile_kernel.h"

namespace hone {

// One task of a plan, ready to be linked.
struct CompiledTask {
  Subgraph subgraph;
  CompiledKernel kernel;
};

}  // namespace hone
