#include "compiler/ir/op.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/check.h"

namespace hone {
namespace {

constexpr std::string_view kNames[] = {
    "constant", "index", "load",  "acc",   "guard", "check", "cast",   "bitcast", "sqrt", "exp",
    "log",      "tanh",  "erf",   "sin",   "cos",   "tan",   "asin",   "acos",    "atan", "sinh",
    "cosh",     "asinh", "acosh", "atanh", "floor", "ceil",  "round",  "neg",     "abs",  "not",
    "add",      "sub",   "mul",   "div",   "rem",   "min",   "max",    "pow",     "and",  "or",
    "xor",      "shl",   "shr",   "eq",    "lt",    "le",    "select", "fma"};
static_assert(std::size(kNames) == static_cast<int>(Op::kMultiplyAdd) + 1);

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

bool Accepts(Op op, DType type) {
  if (IsHalf(type)) return false;
  if (op <= Op::kRoundEven || op == Op::kPow || op == Op::kMultiplyAdd) return IsFloat(type);
  if (op == Op::kNot || (op >= Op::kAnd && op <= Op::kXor)) return !IsFloat(type);
  if (op == Op::kShiftLeft || op == Op::kShiftRight) return IsInteger(type);
  return op >= Op::kMin || type != DType::kBool;
}

}  // namespace

std::string_view OpName(Op op) { return kNames[static_cast<int>(op)]; }

std::optional<Op> OpFromName(std::string_view name) {
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (kNames[i] == name) return static_cast<Op>(i);
  }
  return std::nullopt;
}

std::optional<DType> ResultType(Op op, std::span<const DType> operands) {
  if (op == Op::kSelect) {
    if (operands.size() != 3 || operands[0] != DType::kBool || operands[1] != operands[2]) {
      return std::nullopt;
    }
    return operands[1];
  }
  const int count = op == Op::kMultiplyAdd ? 3 : op <= Op::kNot ? 1 : 2;
  if (op < Op::kSqrt || operands.size() != count ||
      std::ranges::count(operands, operands[0]) != count || !Accepts(op, operands[0])) {
    return std::nullopt;
  }
  return op >= Op::kEqual && op <= Op::kLessEqual ? DType::kBool : operands[0];
}

Scalar EvaluateOp(Op op, DType type, std::span<const Scalar> operands) {
  const Scalar& first = operands.front();
  if (op == Op::kCast) return first.CastTo(type);
  if (op == Op::kBitcast) return Scalar::FromBits(type, first.bits());
  if (op == Op::kSelect) return operands[first.bits() != 0 ? 1 : 2];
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
