#include "compiler/ir/op_info.h"

#include <algorithm>

namespace hone {
namespace {

using enum OpClass;

constexpr TypeSet kNumbers = kFloatTypes | kIntegerTypes;
constexpr TypeSet kBits = kIntegerTypes | TypeBit(DType::kBool);
constexpr TypeSet kOrdered = kFloatTypes | kBits;
constexpr int kLibmCall = 30;

// A row for each Op, in its order.
constexpr OpInfo kOps[] = {
    {Op::kConstant, "constant", kStructure, 0, 0, 0},
    {Op::kIndex, "index", kStructure, 0, 0, 1},
    {Op::kLoad, "load", kStructure, 0, 0, 0},
    {Op::kAccumulator, "acc", kStructure, 0, 0, 0},
    {Op::kGuard, "guard", kStructure, 0, 0, 0},
    {Op::kCheckIndex, "check", kStructure, 0, 0, 1},
    {Op::kCast, "cast", kConversion, 0, 0, 1},
    {Op::kBitcast, "bitcast", kConversion, 0, 0, 1},
    {Op::kSqrt, "sqrt", kElementary, 1, kFloatTypes, 6},
    {Op::kExp, "exp", kPolynomial, 1, kFloatTypes, 16},
    {Op::kLog, "log", kPolynomial, 1, kFloatTypes, 25},
    {Op::kTanh, "tanh", kPolynomial, 1, kFloatTypes, 16, 32},
    {Op::kErf, "erf", kPolynomial, 1, kFloatTypes, 16},
    {Op::kSin, "sin", kPolynomial, 1, kFloatTypes, 34, 32},
    {Op::kCos, "cos", kPolynomial, 1, kFloatTypes, 35, 33},
    {Op::kTan, "tan", kPolynomial, 1, kFloatTypes, 38, 36},
    {Op::kAsin, "asin", kPolynomial, 1, kFloatTypes, 24},
    {Op::kAcos, "acos", kPolynomial, 1, kFloatTypes, 26},
    {Op::kAtan, "atan", kPolynomial, 1, kFloatTypes, 24},
    {Op::kSinh, "sinh", kPolynomial, 1, kFloatTypes, 30},
    {Op::kCosh, "cosh", kPolynomial, 1, kFloatTypes, 26},
    {Op::kAsinh, "asinh", kPolynomial, 1, kFloatTypes, 58},
    {Op::kAcosh, "acosh", kPolynomial, 1, kFloatTypes, 52},
    {Op::kAtanh, "atanh", kPolynomial, 1, kFloatTypes, 48},
    {Op::kFloor, "floor", kElementary, 1, kFloatTypes, 1},
    {Op::kCeil, "ceil", kElementary, 1, kFloatTypes, 1},
    {Op::kRoundEven, "round", kElementary, 1, kFloatTypes, 1},
    {Op::kNeg, "neg", kElementary, 1, kNumbers, 1},
    {Op::kAbs, "abs", kElementary, 1, kNumbers, 1},
    {Op::kNot, "not", kElementary, 1, kBits, 1},
    {Op::kAdd, "add", kElementary, 2, kNumbers, 1},
    {Op::kSub, "sub", kElementary, 2, kNumbers, 1},
    {Op::kMul, "mul", kElementary, 2, kNumbers, 1},
    {Op::kDiv, "div", kElementary, 2, kNumbers, 6},
    {Op::kRem, "rem", kElementary, 2, kNumbers, 18},
    {Op::kMin, "min", kElementary, 2, kOrdered, 1},
    {Op::kMax, "max", kElementary, 2, kOrdered, 1},
    {Op::kPow, "pow", kCall, 2, kFloatTypes, 40},
    {Op::kAnd, "and", kElementary, 2, kBits, 1},
    {Op::kOr, "or", kElementary, 2, kBits, 1},
    {Op::kXor, "xor", kElementary, 2, kBits, 1},
    {Op::kShiftLeft, "shl", kElementary, 2, kIntegerTypes, 1},
    {Op::kShiftRight, "shr", kElementary, 2, kIntegerTypes, 1},
    {Op::kEqual, "eq", kComparison, 2, kOrdered, 1},
    {Op::kLess, "lt", kComparison, 2, kOrdered, 1},
    {Op::kLessEqual, "le", kComparison, 2, kOrdered, 1},
    {Op::kSelect, "select", kSelection, 3, ~TypeSet{0}, 1},
    {Op::kMultiplyAdd, "fma", kElementary, 3, kFloatTypes, 1},
    {Op::kQuantize, "quantize", kRounding, 2, TypeBit(DType::kUint8), 4},
};
static_assert(std::ranges::all_of(kOps, [](const OpInfo& info) {
  return &info == &kOps[static_cast<int>(info.op)];
}));

}  // namespace

std::span<const OpInfo> AllOps() { return kOps; }

const OpInfo& InfoOf(Op op) {
  HONE_CHECK(static_cast<size_t>(op) < std::size(kOps));
  return kOps[static_cast<int>(op)];
}

std::string_view OpName(Op op) { return InfoOf(op).name; }

std::optional<Op> OpFromName(std::string_view name) {
  const OpInfo* found = std::ranges::find(kOps, name, &OpInfo::name);
  return found == std::end(kOps) ? std::nullopt : std::optional(found->op);
}

std::optional<DType> ResultType(Op op, std::span<const DType> operands) {
  const OpInfo& info = InfoOf(op);
  if (!info.is_arithmetic() || operands.size() != info.arity) return std::nullopt;
  if (info.op_class == kSelection || info.op_class == kRounding) {
    if (operands[0] != (info.op_class == kSelection ? DType::kBool : DType::kFloat32))
      return std::nullopt;
    operands = operands.subspan(1);
  }
  const DType type = operands[0];
  if (!Has(info.types, type) || std::ranges::count(operands, type) != operands.size()) {
    return std::nullopt;
  }
  return info.op_class == kComparison ? DType::kBool : type;
}

int InstructionsOf(Op op, DType type, int lanes) {
  const OpInfo& info = InfoOf(op);
  if (info.op_class == kPolynomial && type != DType::kFloat32) {
    return info.float64_cost > 0 ? info.float64_cost : kLibmCall * lanes;
  }
  return info.cost * (info.op_class == kCall ? lanes : 1);
}

int CountArithmetic(const Expr& root) {
  int count = 0;
  ForEachNode(root, [&](const Expr& expr) { count += InfoOf(expr->op).is_arithmetic() ? 1 : 0; });
  return count;
}

}  // namespace hone
