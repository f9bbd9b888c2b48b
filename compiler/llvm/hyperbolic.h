#pragma once

#include "llvm/IR/IRBuilder.h"

namespace hone {

// These are accurate to a few units in the last place, and treat NaN and infinities as libm does.

// Of float32.
llvm::Value* EmitSinh(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitCosh(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitAsinh(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitAcosh(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitAtanh(llvm::IRBuilder<>& builder, llvm::Value* x);

// polynomials.h has a quicker one for float32.
llvm::Value* EmitFloat64Tanh(llvm::IRBuilder<>& builder, llvm::Value* x);

}  // namespace hone
