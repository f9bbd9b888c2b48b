#include "compiler/ir/op.h"

#include <cmath>

#include "base/check.h"

namespace hone {
namespace {

double EvaluateFloat(Op op, double a, double b) {
  switch (op) {
      // clang-format off
    case Op::kSqrt: return std::sqrt(a);
    case Op::kExp: return std::exp(a);
    case Op::kLog: return std::log(a);
    case Op::kTanh: return std::tanh(a);
    case Op::kErf: return std::erf(a);
    case Op::kSin: return std::sin(a);
    case Op::kCos: return std::cos(a);
    case Op::kTan: return std::tan(a);
    case Op::kAsin: return std::asin(a);
    case Op::kAcos: return std::acos(a);
    case Op::kAtan: return std::atan(a);
    case Op::kSinh: return std::sinh(a);
    case Op::kCosh: return std::cosh(a);
    case Op::kAsinh: return std::asinh(a);
    case Op::kAcosh: return std::acosh(a);
    case Op::kAtanh: return std::atanh(a);
    case Op::kFloor: return std::floor(a);
    case Op::kCeil: return std::ceil(a);
    case Op::kRoundEven: return std::nearbyint(a);
    case Op::kNeg: return -a;
    case Op::kAbs: return std::fabs(a);
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv: return a / b;
    case Op::kRem: return std::fmod(a, b);
    case Op::kMin: return b < a || std::isnan(b) ? b : a;
    case Op::kMax: return b > a || std::isnan(b) ? b : a;
    case Op::kPow: return std::pow(a, b);
    case Op::kEqual: return a == b ? 1 : 0;
    case Op::kLess: return a < b ? 1 : 0;
    case Op::kLessEqual: return a <= b ? 1 : 0;
    // clang-format on
    default:
      CheckFailed("not a float operation", __FILE__, __LINE__);
  }
}

// In 128 bits, signed and unsigned operands take the same path and nothing but kMul overflows.
uint64_t EvaluateInteger(Op op, const Scalar& left, const Scalar& right) {
  const auto widen = [](const Scalar& scalar) -> __int128 {
    if (IsSignedInteger(scalar.type())) return scalar.AsInteger();
    return scalar.bits();
  };
  const __int128 a = widen(left);
  const __int128 b = widen(right);
  const bool shifts_out = right.bits() >= uint64_t{8} * ByteSize(left.type());
  switch (op) {
      // clang-format off
    case Op::kNeg: return -a;
    case Op::kAbs: return a < 0 ? -a : a;
    case Op::kNot: return left.type() == DType::kBool ? 1 - a : ~a;
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return left.bits() * right.bits();
    case Op::kDiv: return b == 0 ? 0 : a / b;
    case Op::kRem: return b == 0 ? 0 : a % b;
    case Op::kMin: return b < a ? b : a;
    case Op::kMax: return b > a ? b : a;
    case Op::kAnd: return a & b;
    case Op::kOr: return a | b;
    case Op::kXor: return a ^ b;
    case Op::kShiftLeft: return shifts_out ? 0 : left.bits() << right.bits();
    case Op::kShiftRight: return shifts_out ? 0 : left.bits() >> right.bits();
    case Op::kEqual: return a == b ? 1 : 0;
    case Op::kLess: return a < b ? 1 : 0;
    case Op::kLessEqual: return a <= b ? 1 : 0;
    // clang-format on
    default:
      CheckFailed("not an integer operation", __FILE__, __LINE__);
  }
}

}  // namespace

Scalar EvaluateOp(Op op, DType type, std::span<const Scalar> operands) {
  const Scalar& first = operands.front();
  if (op == Op::kCast) return first.CastTo(type);
  if (op == Op::kBitcast) return Scalar::FromBits(type, first.bits());
  if (op == Op::kSelect) return operands[first.bits() != 0 ? 1 : 2];
  if (op == Op::kQuantize) {
    const double moved = std::nearbyint(first.AsDouble()) + operands[1].AsDouble();
    return Scalar::FromDouble(type, moved > 0 ? std::fmin(moved, UINT8_MAX) : 0);
  }
  if (op == Op::kMultiplyAdd) {
    return Scalar::FromDouble(
        type, std::fma(first.AsDouble(), operands[1].AsDouble(), operands[2].AsDouble()));
  }
  if (IsFloat(first.type())) {
    return Scalar::FromDouble(type,
                              EvaluateFloat(op, first.AsDouble(), operands.back().AsDouble()));
  }
  return Scalar::FromBits(type, EvaluateInteger(op, first, operands.back()));
}

}  // namespace hone
