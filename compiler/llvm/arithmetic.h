#pragma once

#include <span>

#include "compiler/ir/op.h"
#include "llvm/IR/IRBuilder.h"

namespace hone {

// In registers, a bool is one bit and a half type is its 16 bits.
llvm::Type* RegisterType(llvm::LLVMContext& context, DType type, int lanes);
llvm::Value* EmitConstant(llvm::LLVMContext& context, Scalar value);
// Repeats a scalar in each lane; leaves a vector alone.
llvm::Value* Broadcast(llvm::IRBuilder<>& builder, llvm::Value* value, int lanes);

// A conversion or arithmetic, as EvaluateOp defines it. The operands have equal lanes, and the
// last of them is of type `from`.
llvm::Value* EmitOp(llvm::IRBuilder<>& builder, Op op, DType from, DType to,
                    std::span<llvm::Value* const> operands);

// Emits an instruction that rounds to int32, and gives the least one where it cannot.
using NearestInt32 = llvm::Value* (*)(llvm::IRBuilder<>&, llvm::Value*);
// Op::kQuantize, with such an instruction if the target has one.
llvm::Value* EmitQuantize(llvm::IRBuilder<>& builder, llvm::Value* value, llvm::Value* zero_point,
                          NearestInt32 nearest = nullptr);
// Between float32 and float16, for a target that has instructions for it.
llvm::Value* EmitNativeHalfCast(llvm::IRBuilder<>& builder, llvm::Value* value);

}  // namespace hone
