#pragma once

#include "llvm/IR/IRBuilder.h"

namespace hone {

// erf of 16 floats for AVX-512, where one register holds a coefficient for each of 16 intervals.
// It is as accurate as EmitErf, with about half of the instructions.
llvm::Value* EmitErfByTable(llvm::IRBuilder<>& builder, llvm::Value* x);

}  // namespace hone
