#pragma once

#include <cstdint>
#include <string>

namespace llvm {
class Module;
}

namespace hone {

struct LlvmTarget {
  std::string triple;
  std::string features;  // "+avx2,+fma"

  bool is_x86() const { return triple.starts_with("x86_64"); }
};

// Gives a new module the target's triple and data layout.
void PrepareModule(llvm::Module& module, const LlvmTarget& target);

// The few clean-ups that explicit vector code needs.
void TidyModule(llvm::Module& module, const LlvmTarget& target);

enum class CodeFormat : uint8_t { kObject, kAssembly };

// Changes the module on the way.
std::string EmitMachineCode(llvm::Module& module, const LlvmTarget& target, CodeFormat format);

}  // namespace hone
