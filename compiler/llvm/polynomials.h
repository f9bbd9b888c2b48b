#pragma once

#include "compiler/ir/dtype.h"
#include "llvm/IR/IRBuilder.h"

namespace hone {

// Functions of float32 scalars or vectors, without branches or calls. They are accurate to a few
// units in the last place, and treat NaN and infinities as libm does.
llvm::Value* EmitExp(llvm::IRBuilder<>& builder, llvm::Value* x);
// Quicker, and zero where the result is below about 2^-125.
llvm::Value* EmitFlushingExp(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitLog(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitTanh(llvm::IRBuilder<>& builder, llvm::Value* x);
llvm::Value* EmitErf(llvm::IRBuilder<>& builder, llvm::Value* x);

// (exp(x) - 1) 2^exponent, also of float64, for an x from 0 to where that would overflow.
llvm::Value* EmitScaledExpm1(llvm::IRBuilder<>& builder, llvm::Value* x, int exponent);

// Between float32 and the bits of a half type, on any CPU.
llvm::Value* WidenHalf(llvm::IRBuilder<>& builder, llvm::Value* bits, DType half);
llvm::Value* NarrowToHalf(llvm::IRBuilder<>& builder, llvm::Value* x, DType half);

}  // namespace hone
