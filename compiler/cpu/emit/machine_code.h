#pragma once

#include <string>

#include "compiler/cpu/target.h"

namespace llvm {
class Module;
}

namespace hone {

// Gives a new module the target's triple and data layout.
void PrepareModule(llvm::Module& module, const Target& target);

// The few clean-ups that explicit vector code needs.
void TidyModule(llvm::Module& module, const Target& target);

enum class CodeFormat : uint8_t { kObject, kAssembly };

// Changes the module on the way.
std::string EmitMachineCode(llvm::Module& module, const Target& target, CodeFormat format);

}  // namespace hone
