#pragma once

#include <span>

#include "compiler/cpu/target.h"
#include "compiler/loops/loop_ir.h"
#include "llvm/IR/IRBuilder.h"

namespace hone {

struct TypedValue {
  llvm::Value* value;
  DType type;
};

// An Action::kDot: one instruction where the target's features have it, and else portable code
// with the same result.
llvm::Value* EmitDot(llvm::IRBuilder<>& builder, const Target& target, const Instruction& dot,
                     std::span<const TypedValue> operands);

}  // namespace hone
