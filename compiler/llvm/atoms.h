#pragma once

#include "compiler/ir/index/index.h"
#include "llvm/IR/IRBuilder.h"

namespace hone {

// The value of an atom that is no leaf, from those of its two sides, in any one integer type.
llvm::Value* EmitAtomOp(llvm::IRBuilder<>& builder, const Atom& atom, llvm::Value* a,
                        llvm::Value* b);

}  // namespace hone
