#pragma once

#include <span>

#include "compiler/cpu/target.h"
#include "compiler/loops/loop_ir.h"
#include "llvm/IR/IRBuilder.h"

namespace hone {

// An Action::kCompute, with the target's own instructions where they beat portable code. The last
// operand is of type `from`.
llvm::Value* EmitCompute(llvm::IRBuilder<>& builder, const Target& target,
                         const Instruction& compute, DType from,
                         std::span<llvm::Value* const> operands, bool may_flush_subnormals);

}  // namespace hone
