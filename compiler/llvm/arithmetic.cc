#include "compiler/llvm/arithmetic.h"

#include <array>
#include <cmath>
#include <string>

#include "base/check.h"
#include "compiler/llvm/floats.h"
#include "compiler/llvm/hyperbolic.h"
#include "compiler/llvm/polynomials.h"
#include "compiler/llvm/slow_path.h"
#include "compiler/llvm/trigonometry.h"

namespace hone {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

int LanesOf(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

// The low bits of the int64 that is nearest to x without its fraction, and 0 for NaN.
Value* FloatToInteger(Builder& builder, Value* x, DType to) {
  llvm::Type* type = RegisterType(builder.getContext(), to, LanesOf(x));
  const auto saturated = [&] {
    llvm::Type* wide = type->getWithNewBitWidth(64);
    Value* whole = builder.CreateIntrinsic(wide, llvm::Intrinsic::fptosi_sat, {x});
    if (to != DType::kUint64) return builder.CreateTrunc(whole, type);
    Value* is_negative = builder.CreateIsNeg(whole);
    return builder.CreateSelect(is_negative, whole,
                                builder.CreateIntrinsic(wide, llvm::Intrinsic::fptoui_sat, {x}));
  };
  if (LanesOf(x) == 1) return saturated();
  // Every target converts vectors to int32, but most saturate lane by lane.
  const Floats floats(builder, x);
  Value* quick =
      builder.CreateIntCast(builder.CreateFPToSI(x, type->getWithNewBitWidth(32)), type, true);
  return UnlessRare(builder, quick, builder.CreateNot(floats.Below(floats.Abs(x), 0x1p31)),
                    saturated);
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
    return IsFloat(to) ? builder.CreateFPCast(value, type) : FloatToInteger(builder, value, to);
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
  llvm::Type* type = a->getType();
  // AVX-512 selects by masks, at no cost.
  if (type->getPrimitiveSizeInBits() == 512)
    return builder.CreateSelect(builder.CreateFCmpORD(a, a), extreme, a);
  // With every bit set, a float is NaN.
  llvm::Type* bits = type->getWithNewType(builder.getIntNTy(type->getScalarSizeInBits()));
  Value* nan = builder.CreateSExt(builder.CreateFCmpUNO(a, a), bits);
  return builder.CreateBitCast(builder.CreateOr(builder.CreateBitCast(extreme, bits), nan), type);
}

// While the quotient is a whole number that a float can hold, one fused operation gives the
// remainder exactly. Rounding can only have made that quotient too large by one.
Value* FloatRemainder(Builder& builder, Value* a, Value* b) {
  const Floats floats(builder, a);
  Value* dividend = floats.Abs(a);
  Value* divisor = floats.Abs(b);
  Value* quotient =
      builder.CreateUnaryIntrinsic(llvm::Intrinsic::floor, builder.CreateFDiv(dividend, divisor));
  Value* rest = builder.CreateIntrinsic(a->getType(), llvm::Intrinsic::fma,
                                        {builder.CreateFNeg(quotient), divisor, dividend});
  Value* wrapped = builder.CreateFAdd(rest, divisor);
  rest = builder.CreateSelect(floats.Below(rest, 0), wrapped, rest);
  Value* is_large = floats.Above(quotient, std::ldexp(1, floats.mantissa_bits()));
  Value* is_rare = builder.CreateOr(is_large, builder.CreateFCmpUNO(rest, rest));
  return UnlessRare(builder, floats.CopySign(rest, a), is_rare,
                    [&] { return CallLibm(builder, "fmod", std::array{a, b}); });
}

// The inline code of an operation of the class kPolynomial. libm serves where there is none.
struct Polynomial {
  Op op;
  Value* (*float32)(Builder&, Value*);
  Value* (*float64)(Builder&, Value*) = nullptr;
};

constexpr Polynomial kPolynomials[] = {
    {Op::kExp, EmitExp},
    {Op::kLog, EmitLog},
    {Op::kTanh, EmitTanh, EmitFloat64Tanh},
    {Op::kErf, EmitErf},
    {Op::kSin, EmitSin, EmitSin},
    {Op::kCos, EmitCos, EmitCos},
    {Op::kTan, EmitTan, EmitTan},
    {Op::kAsin, EmitAsin},
    {Op::kAcos, EmitAcos},
    {Op::kAtan, EmitAtan},
    {Op::kSinh, EmitSinh},
    {Op::kCosh, EmitCosh},
    {Op::kAsinh, EmitAsinh},
    {Op::kAcosh, EmitAcosh},
    {Op::kAtanh, EmitAtanh},
};

Value* EmitFloatOp(Builder& builder, Op op, DType type, std::span<Value* const> operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  for (const Polynomial& row : kPolynomials) {
    const auto emit = type == DType::kFloat32 ? row.float32 : row.float64;
    if (row.op == op && emit != nullptr) return emit(builder, a);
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
    case Op::kRem: return FloatRemainder(builder, a, b);
    case Op::kMin:
    case Op::kMax: return FloatExtreme(builder, op, a, b);
    case Op::kEqual: return builder.CreateFCmpOEQ(a, b);
    case Op::kLess: return builder.CreateFCmpOLT(a, b);
    case Op::kLessEqual: return builder.CreateFCmpOLE(a, b);
    default: return CallLibm(builder, std::string(OpName(op)), operands);
      // clang-format on
  }
}

// No target divides vectors of integers, but float64 gives the exact quotient of narrow ones.
Value* Quotient(Builder& builder, bool is_signed, Value* a, Value* b) {
  llvm::Type* type = a->getType();
  // LLVM multiplies in place of a division by a constant.
  if (LanesOf(a) == 1 || type->getScalarSizeInBits() > 32 || llvm::isa<llvm::Constant>(b)) {
    return is_signed ? builder.CreateSDiv(a, b) : builder.CreateUDiv(a, b);
  }
  const auto widen = [&](Value* x) {
    return builder.CreateCast(is_signed ? llvm::Instruction::SIToFP : llvm::Instruction::UIToFP, x,
                              type->getWithNewType(builder.getDoubleTy()));
  };
  Value* dividend = widen(a);
  Value* quotient = builder.CreateFDiv(dividend, widen(b));
  return is_signed ? builder.CreateFPToSI(quotient, type) : builder.CreateFPToUI(quotient, type);
}

// The two divisors that could trap, 0 and -1, never reach the instruction.
Value* EmitDivision(Builder& builder, Op op, bool is_signed, Value* a, Value* b) {
  Value* zero = llvm::Constant::getNullValue(a->getType());
  Value* by_zero = builder.CreateICmpEQ(b, zero);
  Value* by_minus_one = builder.CreateICmpEQ(b, llvm::Constant::getAllOnesValue(a->getType()));
  Value* avoided = is_signed ? builder.CreateOr(by_zero, by_minus_one) : by_zero;
  Value* divisor = builder.CreateSelect(avoided, llvm::ConstantInt::get(a->getType(), 1), b);
  Value* quotient = Quotient(builder, is_signed, a, divisor);
  if (op == Op::kRem) return builder.CreateSub(a, builder.CreateMul(quotient, divisor));
  if (is_signed) quotient = builder.CreateSelect(by_minus_one, builder.CreateNeg(a), quotient);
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

Value* EmitQuantize(Builder& builder, Value* value, Value* zero_point, NearestInt32 nearest) {
  llvm::Type* words = zero_point->getType()->getWithNewBitWidth(32);
  Value* most = llvm::ConstantFP::get(value->getType(), UINT8_MAX);
  Value* whole = builder.CreateSelect(builder.CreateFCmpOLT(most, value), most, value);
  if (nearest != nullptr) {
    whole = nearest(builder, whole);
  } else {
    Value* least = llvm::ConstantFP::get(value->getType(), -UINT8_MAX);
    whole = builder.CreateSelect(builder.CreateFCmpOGT(whole, least), whole, least);
    whole = builder.CreateUnaryIntrinsic(llvm::Intrinsic::nearbyint, whole);
    whole = builder.CreateFPToSI(whole, words);
  }
  whole = builder.CreateAdd(whole, builder.CreateZExt(zero_point, words));
  // LLVM turns this into instructions that narrow with saturation.
  whole =
      builder.CreateBinaryIntrinsic(llvm::Intrinsic::smax, whole, llvm::ConstantInt::get(words, 0));
  whole = builder.CreateBinaryIntrinsic(llvm::Intrinsic::smin, whole,
                                        llvm::ConstantInt::get(words, UINT8_MAX));
  return builder.CreateTrunc(whole, zero_point->getType());
}

Value* EmitNativeHalfCast(Builder& builder, Value* value) {
  llvm::Type* type = value->getType();
  llvm::Type* halves = type->getWithNewType(builder.getHalfTy());
  if (type->isFPOrFPVectorTy()) {
    return builder.CreateBitCast(builder.CreateFPTrunc(value, halves),
                                 type->getWithNewType(builder.getInt16Ty()));
  }
  return builder.CreateFPExt(builder.CreateBitCast(value, halves),
                             type->getWithNewType(builder.getFloatTy()));
}

Value* EmitOp(Builder& builder, Op op, DType from, DType to, std::span<Value* const> operands) {
  Value* first = operands.front();
  if (op == Op::kCast) return EmitCast(builder, first, from, to);
  if (op == Op::kBitcast) {
    return builder.CreateBitCast(first, RegisterType(builder.getContext(), to, LanesOf(first)));
  }
  if (op == Op::kQuantize) return EmitQuantize(builder, first, operands[1]);
  if (op == Op::kSelect) return builder.CreateSelect(first, operands[1], operands[2]);
  if (IsFloat(from)) return EmitFloatOp(builder, op, from, operands);
  return EmitIntegerOp(builder, op, IsSignedInteger(from), first, operands.back());
}

}  // namespace hone
