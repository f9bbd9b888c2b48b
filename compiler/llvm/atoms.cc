#include "compiler/llvm/atoms.h"

namespace hone {

using llvm::Value;

Value* EmitAtomOp(llvm::IRBuilder<>& builder, const Atom& atom, Value* a, Value* b) {
  if (atom.kind == Atom::Kind::kProduct) return builder.CreateMul(a, b);
  if (atom.kind == Atom::Kind::kMin || atom.kind == Atom::Kind::kMax) {
    return builder.CreateBinaryIntrinsic(
        atom.kind == Atom::Kind::kMin ? llvm::Intrinsic::smin : llvm::Intrinsic::smax, a, b);
  }
  // A size may be 0 under a guard that is not taken.
  if (atom.right.range().min < 1) {
    b = builder.CreateBinaryIntrinsic(llvm::Intrinsic::smax, b,
                                      llvm::ConstantInt::get(b->getType(), 1));
  }
  Value* quotient = nullptr;
  if (atom.left.range().min >= 0) {
    if (atom.kind == Atom::Kind::kMod) return builder.CreateURem(a, b);
    quotient = builder.CreateUDiv(a, b);
  } else {
    // Rounds down: for a negative a, that is ~(~a / b).
    Value* sign = builder.CreateAShr(a, a->getType()->getScalarSizeInBits() - 1);
    quotient = builder.CreateXor(builder.CreateUDiv(builder.CreateXor(a, sign), b), sign);
  }
  return atom.kind == Atom::Kind::kDiv ? quotient
                                       : builder.CreateSub(a, builder.CreateMul(quotient, b));
}

}  // namespace hone
