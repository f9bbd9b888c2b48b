#include "compiler/llvm/arithmetic.h"

#include <string>
#include <vector>

#include "base/check.h"
#include "compiler/llvm/polynomials.h"
#include "llvm/IR/Module.h"

namespace hone {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

int LanesOf(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

Value* CallLibm(Builder& builder, std::string name, std::span<Value* const> operands) {
  llvm::Type* scalar = operands[0]->getType()->getScalarType();
  if (scalar->isFloatTy()) name += "f";
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(scalar, std::vector(operands.size(), scalar), false));
  const int lanes = LanesOf(operands[0]);
  if (lanes == 1) return builder.CreateCall(callee, {operands.data(), operands.size()});
  Value* result = llvm::PoisonValue::get(operands[0]->getType());
  for (int lane = 0; lane < lanes; ++lane) {
    std::vector<Value*> arguments;
    for (Value* operand : operands)
      arguments.push_back(builder.CreateExtractElement(operand, lane));
    result = builder.CreateInsertElement(result, builder.CreateCall(callee, arguments), lane);
  }
  return result;
}

Value* EmitCast(Builder& builder, Value* value, DType from, DType to) {
  if (from == to) return value;
  if (IsHalf(from)) return EmitCast(builder, WidenHalf(builder, value, from), DType::kFloat32, to);
  if (IsHalf(to)) return NarrowToHalf(builder, EmitCast(builder, value, from, DType::kFloat32), to);
  llvm::Type* type = RegisterType(builder.getContext(), to, LanesOf(value));
  if (to == DType::kBool) {
    Value* zero = llvm::Constant::getNullValue(value->getType());
    return IsFloat(from) ? builder.CreateFCmpUNE(value, zero) : builder.CreateICmpNE(value, zero);
  }
  if (IsFloat(from)) {
    if (IsFloat(to)) return builder.CreateFPCast(value, type);
    llvm::Type* wide = type->getWithNewBitWidth(64);
    Value* whole = builder.CreateIntrinsic(wide, llvm::Intrinsic::fptosi_sat, {value});
    if (to != DType::kUint64) return builder.CreateTrunc(whole, type);
    return builder.CreateSelect(
        builder.CreateIsNeg(whole), whole,
        builder.CreateIntrinsic(wide, llvm::Intrinsic::fptoui_sat, {value}));
  }
  if (!IsFloat(to)) return builder.CreateIntCast(value, type, IsSignedInteger(from));
  return IsSignedInteger(from) ? builder.CreateSIToFP(value, type)
                               : builder.CreateUIToFP(value, type);
}

bool IsNumber(Value* value) {
  auto* constant = llvm::dyn_cast<llvm::Constant>(value);
  return constant != nullptr && !constant->isNaN();
}

// One comparison and select passes on a NaN in `b`; only one in `a` takes more.
Value* FloatExtreme(Builder& builder, Op op, Value* a, Value* b) {
  if (IsNumber(b)) std::swap(a, b);
  Value* wins = op == Op::kMax ? builder.CreateFCmpOGT(a, b) : builder.CreateFCmpOLT(a, b);
  Value* extreme = builder.CreateSelect(wins, a, b);
  if (IsNumber(a)) return extreme;
  // With every bit set, a float is NaN.
  llvm::Type* type = a->getType();
  llvm::Type* bits = type->getWithNewType(builder.getIntNTy(type->getScalarSizeInBits()));
  Value* nan = builder.CreateSExt(builder.CreateFCmpUNO(a, a), bits);
  return builder.CreateBitCast(builder.CreateOr(builder.CreateBitCast(extreme, bits), nan), type);
}

Value* EmitFloatOp(Builder& builder, Op op, DType type, std::span<Value* const> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  if (type == DType::kFloat32) {
    if (op == Op::kExp) return EmitExp(builder, a);
    if (op == Op::kLog) return EmitLog(builder, a);
    if (op == Op::kTanh) return EmitTanh(builder, a);
    if (op == Op::kErf) return EmitErf(builder, a);
  }
  switch (op) {
      // clang-format off
    case Op::kSqrt: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, a);
    case Op::kFloor: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::floor, a);
    case Op::kCeil: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::ceil, a);
    case Op::kRoundEven: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::nearbyint, a);
    case Op::kAbs: return builder.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, a);
    case Op::kNeg: return builder.CreateFNeg(a);
    case Op::kAdd: return builder.CreateFAdd(a, b);
    case Op::kSub: return builder.CreateFSub(a, b);
    case Op::kMul: return builder.CreateFMul(a, b);
    case Op::kDiv: return builder.CreateFDiv(a, b);
    case Op::kMultiplyAdd:
      return builder.CreateIntrinsic(a->getType(), llvm::Intrinsic::fmuladd, {a, operands[1], b});
    case Op::kRem: return CallLibm(builder, "fmod", operands);
    case Op::kMin:
    case Op::kMax: return FloatExtreme(builder, op, a, b);
    case Op::kEqual: return builder.CreateFCmpOEQ(a, b);
    case Op::kLess: return builder.CreateFCmpOLT(a, b);
    case Op::kLessEqual: return builder.CreateFCmpOLE(a, b);
    default: return CallLibm(builder, std::string(OpName(op)), operands);
      // clang-format on
  }
}

// The two divisors that could trap, 0 and -1, never reach the instruction.
Value* EmitDivision(Builder& builder, Op op, bool is_signed, Value* a, Value* b) {
  Value* zero = llvm::Constant::getNullValue(a->getType());
  Value* by_zero = builder.CreateICmpEQ(b, zero);
  Value* by_minus_one = builder.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(a->getType()));
  Value* avoided = is_signed ? builder.CreateOr(by_zero, by_minus_one) : by_zero;
  Value* divisor = builder.CreateSelect(avoided, llvm::ConstantInt::get(a->getType(), 1), b);
  if (op == Op::kRem) {
    return is_signed ? builder.CreateSRem(a, divisor) : builder.CreateURem(a, divisor);
  }
  Value* quotient = is_signed ? builder.CreateSelect(by_minus_one, builder.CreateNeg(a),
                                                     builder.CreateSDiv(a, divisor))
                              : builder.CreateUDiv(a, divisor);
  return builder.CreateSelect(by_zero, zero, quotient);
}

Value* EmitShift(Builder& builder, Op op, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  Value* fits = builder.CreateICmpULT(b, llvm::ConstantInt::get(type, type->getScalarSizeInBits()));
  Value* shifted = op == Op::kShiftLeft ? builder.CreateShl(a, b) : builder.CreateLShr(a, b);
  return builder.CreateSelect(fits, shifted, llvm::Constant::getNullValue(type));
}

Value* EmitIntegerOp(Builder& builder, Op op, bool is_signed, Value* a, Value* b) {
  const auto less = [&](Value* x, Value* y) {
    return is_signed ? builder.CreateICmpSLT(x, y) : builder.CreateICmpULT(x, y);
  };
  Value* zero = llvm::Constant::getNullValue(a->getType());
  switch (op) {
      // clang-format off
    case Op::kNeg: return builder.CreateNeg(a);
    case Op::kAbs: return builder.CreateSelect(less(a, zero), builder.CreateNeg(a), a);
    case Op::kNot: return builder.CreateNot(a);
    case Op::kAdd: return builder.CreateAdd(a, b);
    case Op::kSub: return builder.CreateSub(a, b);
    case Op::kMul: return builder.CreateMul(a, b);
    case Op::kDiv:
    case Op::kRem: return EmitDivision(builder, op, is_signed, a, b);
    case Op::kMin: return builder.CreateSelect(less(a, b), a, b);
    case Op::kMax: return builder.CreateSelect(less(a, b), b, a);
    case Op::kAnd: return builder.CreateAnd(a, b);
    case Op::kOr: return builder.CreateOr(a, b);
    case Op::kXor: return builder.CreateXor(a, b);
    case Op::kShiftLeft:
    case Op::kShiftRight: return EmitShift(builder, op, a, b);
    case Op::kEqual: return builder.CreateICmpEQ(a, b);
    case Op::kLess: return less(a, b);
    case Op::kLessEqual: return builder.CreateNot(less(b, a));
    default: CheckFailed("not an integer operation", __FILE__, __LINE__);
      // clang-format on
  }
}

}  // namespace

llvm::Type* RegisterType(llvm::LLVMContext& context, DType type, int lanes) {
  llvm::Type* scalar =
      llvm::Type::getIntNTy(context, type == DType::kBool ? 1 : 8 * ByteSize(type));
  if (type == DType::kFloat32) scalar = llvm::Type::getFloatTy(context);
  if (type == DType::kFloat64) scalar = llvm::Type::getDoubleTy(context);
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

Value* EmitConstant(llvm::LLVMContext& context, Scalar value) {
  llvm::Type* type = RegisterType(context, value.type(), 1);
  if (type->isFloatingPointTy()) return llvm::ConstantFP::get(type, value.AsDouble());
  return llvm::ConstantInt::get(type, value.bits());
}

Value* Broadcast(Builder& builder, Value* value, int lanes) {
  return lanes == 1 || LanesOf(value) > 1 ? value : builder.CreateVectorSplat(lanes, value);
}

Value* EmitOp(Builder& builder, Op op, DType from, DType to, std::span<Value* const> operands) {
  Value* first = operands.front();
  if (op == Op::kCast) return EmitCast(builder, first, from, to);
  if (op == Op::kBitcast) {
    return builder.CreateBitCast(first, RegisterType(builder.getContext(), to, LanesOf(first)));
  }
  if (op == Op::kSelect) return builder.CreateSelect(first, operands[1], operands[2]);
  if (IsFloat(from)) return EmitFloatOp(builder, op, from, operands);
  return EmitIntegerOp(builder, op, IsSignedInteger(from), first, operands.back());
}

}  // namespace hone
