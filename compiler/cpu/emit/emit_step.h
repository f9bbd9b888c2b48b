#pragma once

#include <string>

#include "compiler/cpu/target.h"
#include "compiler/loops/loop_ir.h"

namespace llvm {
class Module;
}

namespace hone {

// Adds a HoneStepFunction of this name to the module.
void EmitStep(const LoopKernel& kernel, const LoopStep& step, const Target& target,
              const std::string& symbol, llvm::Module& module);

}  // namespace hone
