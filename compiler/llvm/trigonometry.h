#pragma once

#include "llvm/IR/IRBuilder.h"

namespace hone {

// These are accurate to a few units in the last place, and treat NaN and infinities as libm does.

// Of float32 or float64. An angle above 2^28 takes a slower path.
llvm::Value* EmitSin(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitCos(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitTan(llvm::IRBuilder<>& builder, llvm::Value* x);

// Of float32.
llvm::Value* EmitAsin(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitAcos(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitAtan(llvm::IRBuilder<>& builder, llvm::Value* x);

}  // namespace hone
