#pragma once

#include <string>

#include "compiler/kernel/loop_ir.h"
#include "compiler/kernel/target.h"

namespace llvm {
class Module;
}

namespace hone {

// Adds a HoneStepFunction of this name to the module.
void EmitStep(const LoopKernel& kernel, const LoopStep& step, const Target& target,
              const std::string& symbol, llvm::Module& module);

}  // namespace hone
