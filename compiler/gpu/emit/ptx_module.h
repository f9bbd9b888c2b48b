#pragma once

#include <string>

#include "compiler/gpu/target.h"
#include "llvm/IR/Module.h"

namespace hone::gpu {

void PreparePtxModule(llvm::Module& module, const Target& target);
// Also inlines the functions of device_math.c that the module calls.
void TidyPtxModule(llvm::Module& module, const Target& target);
std::string PtxOf(llvm::Module& module, const Target& target);

}  // namespace hone::gpu
