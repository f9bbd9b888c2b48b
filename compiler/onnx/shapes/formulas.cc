#include "compiler/onnx/shapes/formulas.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

constexpr int64_t kLargestDenominator = 1 << 12;

// The exact value of a number. A bool is 0 or 1.
struct Fraction {
  Index top;
  int64_t bottom = 1;
  // A float quotient of two exact integers. It is inexact, but on the same side of every integer.
  bool is_rounded = false;
};

// The simplest fraction that is within float32's rounding of the value.
std::optional<Fraction> FractionNear(double value) {
  if (!(std::fabs(value) < 0x1p31)) return std::nullopt;
  for (int64_t bottom = 1; bottom <= kLargestDenominator; ++bottom) {
    const double scaled = value * static_cast<double>(bottom);
    if (std::fabs(scaled - std::round(scaled)) <= std::fabs(scaled) * 0x1p-23) {
      return Fraction{std::llround(scaled), bottom};
    }
  }
  return std::nullopt;
}

// The numerators that the type holds exactly.
Range ExactRange(DType type) {
  if (IsFloat(type)) {
    const int64_t most = int64_t{1} << (IsHalf(type) ? 8 : type == DType::kFloat32 ? 24 : 53);
    return {-most, most};
  }
  const int64_t most = ByteSize(type) == 8 ? INT64_MAX : Scalar::Highest(type).AsInteger();
  return {Scalar::Lowest(type).AsInteger(), most};
}

bool RoundsToInteger(const Expr& expr) {
  return expr->op == Op::kFloor || expr->op == Op::kCeil ||
         (expr->op == Op::kCast && IsInteger(expr.type()));
}

// Computes as if no type wrapped or rounded, and notes where one might.
class Arithmetic {
 public:
  explicit Arithmetic(Sizes& sizes) : sizes_(sizes) {}

  std::optional<Fraction> Of(const Expr& root) {
    bool is_known = true;
    ForEachNode(root, [&](const Expr& expr) {
      const std::optional<Fraction> value = is_known ? Compute(expr) : std::nullopt;
      // Constants may be of any size, since slice ends such as INT64_MAX appear in Min and Select.
      is_known = value && value->bottom <= kLargestDenominator &&
                 (value->top.is_constant() || IsManageable(value->top));
      if (!is_known || !value) return;
      if (expr->op != Op::kConstant && expr.type() != DType::kBool) NoteRounding(expr, *value);
      values_[expr->hash] = *value;
    });
    return is_known ? std::optional(values_.at(root->hash)) : std::nullopt;
  }

  // If none of the limits is negative.
  bool is_exact() const { return is_exact_; }
  const std::vector<std::pair<Index, DType>>& limits() const { return limits_; }

 private:
  void NoteRounding(const Expr& expr, const Fraction& value) {
    for (const Expr& operand : expr->operands) {
      if (values_.at(operand->hash).is_rounded && !RoundsToInteger(expr)) is_exact_ = false;
    }
    if (!value.is_rounded && !std::has_single_bit(static_cast<uint64_t>(value.bottom)))
      is_exact_ = false;
    const Range held = ExactRange(expr.type());
    const Range range = value.top.range();
    if (range.min >= held.min && range.max <= held.max) return;
    // A model may mean a narrow type to wrap, or an unsigned one.
    if (ByteSize(expr.type()) < 4 || held.min == 0 || value.top.HasVariables() ||
        value.top.is_constant()) {
      is_exact_ = false;
      return;
    }
    if (range.max > held.max) limits_.emplace_back(held.max - value.top, expr.type());
    if (range.min < held.min) limits_.emplace_back(value.top - held.min, expr.type());
  }

  Index Abs(const Index& a) { return sizes_.Max(a, -a); }
  Index IsPositive(const Index& a) { return sizes_.IsPositive(a); }
  Index IsNonZero(const Index& a) { return 1 - sizes_.IsZero(a); }
  Index Truncated(const Index& a, const Index& divisor) {
    return sizes_.Max(a, 0) / divisor - sizes_.Max(-a, 0) / divisor;
  }

  std::optional<Fraction> OfConstant(const Scalar& constant) {
    if (constant.type() == DType::kUint64 && constant.AsInteger() < 0) return std::nullopt;
    if (!IsFloat(constant.type())) return Fraction{constant.AsInteger()};
    // A bound beyond every size, such as the one that Clip has by default.
    if (std::fabs(constant.AsDouble()) >= 0x1p63) return Fraction{constant.AsInteger()};
    const std::optional<Fraction> near = FractionNear(constant.AsDouble());
    is_exact_ = is_exact_ && near &&
                static_cast<double>(near->top.value()) / static_cast<double>(near->bottom) ==
                    constant.AsDouble();
    return near;
  }

  std::optional<Fraction> Compute(const Expr& expr) {
    if (expr->op == Op::kConstant) return OfConstant(expr->constant);
    if (expr->op == Op::kIndex) return Fraction{expr->indices[0]};
    if (expr->operands.empty() || expr->op == Op::kLoad) return std::nullopt;
    const auto operand = [&](size_t k) { return values_.at(expr->operands[k]->hash); };
    const Fraction a = operand(0);
    const Fraction b = operand(expr->operands.size() - 1);
    if (expr->op == Op::kSelect) return Selected(a.top, operand(1), b);
    if (!IsManageable(a.top) || !IsManageable(b.top)) return OfExtremes(expr->op, a, b);
    return expr->operands.size() == 1 ? Unary(expr, a) : Binary(expr, a, b);
  }

  static std::optional<Fraction> Selected(const Index& condition, const Fraction& yes,
                                          const Fraction& no) {
    if (condition.is_constant()) return condition == 0 ? no : yes;
    if (yes.bottom != no.bottom || !IsManageable(yes.top) || !IsManageable(no.top)) {
      return std::nullopt;
    }
    return Fraction{no.top + condition * (yes.top - no.top), no.bottom};
  }

  // One of the two is a constant beyond every size.
  static std::optional<Fraction> OfExtremes(Op op, const Fraction& a, const Fraction& b) {
    const bool a_is_less = a.top.range().max < b.top.range().min;
    if (!a_is_less && a.top.range().min <= b.top.range().max) return std::nullopt;
    if (op == Op::kMin || op == Op::kMax) return a_is_less == (op == Op::kMin) ? a : b;
    if (op == Op::kLess || op == Op::kLessEqual) return Fraction{a_is_less ? 1 : 0};
    return op == Op::kEqual ? std::optional(Fraction{0}) : std::nullopt;
  }

  std::optional<Fraction> Unary(const Expr& expr, const Fraction& a) {
    switch (expr->op) {
      case Op::kCast:
        if (IsFloat(expr.type())) return a;
        if (expr.type() == DType::kBool) return Fraction{IsNonZero(a.top)};
        return Fraction{a.bottom == 1 ? a.top : Truncated(a.top, a.bottom)};
      case Op::kCheckIndex: {
        const bool is_inside =
            sizes_.Bounds(a.top).min >= 0 && sizes_.Bounds(expr->indices[0] - a.top).min > 0;
        return is_inside ? std::optional(a) : std::nullopt;
      }
      case Op::kFloor:
        return Fraction{a.top / a.bottom};
      case Op::kCeil:
        return Fraction{CeilDiv(a.top, a.bottom)};
      case Op::kNeg:
        return Fraction{-a.top, a.bottom};
      case Op::kAbs:
        return Fraction{Abs(a.top), a.bottom};
      case Op::kNot:
        return Fraction{(expr.type() == DType::kBool ? 1 : -1) - a.top};
      default:
        return std::nullopt;
    }
  }

  std::optional<Fraction> Binary(const Expr& expr, const Fraction& a, const Fraction& b) {
    const int64_t bottom = std::lcm(a.bottom, b.bottom);
    const Index left = a.top * (bottom / a.bottom);
    const Index right = b.top * (bottom / b.bottom);
    switch (expr->op) {
      case Op::kAdd:
        return Fraction{left + right, bottom};
      case Op::kSub:
        return Fraction{left - right, bottom};
      case Op::kMul:
        if (Magnitude(a.top) * Magnitude(b.top) > kMaxFormulaValue) return std::nullopt;
        return Fraction{a.top * b.top, a.bottom * b.bottom};
      case Op::kDiv:
      case Op::kRem:
        return Divided(expr, left, right, bottom);
      case Op::kMin:
        return Fraction{sizes_.Min(left, right), bottom};
      case Op::kMax:
        return Fraction{sizes_.Max(left, right), bottom};
      case Op::kEqual:
        return Fraction{1 - IsNonZero(left - right)};
      case Op::kLess:
        return Fraction{IsPositive(right - left)};
      case Op::kLessEqual:
        return Fraction{1 - IsPositive(left - right)};
      default:
        return expr.type() == DType::kBool ? Logical(expr->op, left, right) : std::nullopt;
    }
  }

  std::optional<Fraction> Divided(const Expr& expr, Index left, Index right, int64_t bottom) {
    const int64_t sign = right.range().max < 0 ? -1 : 1;
    left = left * sign;
    right = right * sign;
    if (sizes_.Bounds(right).min <= 0) return std::nullopt;
    if (expr->op == Op::kRem) {
      const Index rest = sizes_.Max(left, 0) % right - sizes_.Max(-left, 0) % right;
      return Fraction{rest * sign, bottom};
    }
    if (!IsFloat(expr.type())) return Fraction{Truncated(left, right)};
    if (left / right * right == left) return Fraction{left / right};
    if (!right.is_constant()) return std::nullopt;
    return Fraction{left, right.value(),
                    !std::has_single_bit(static_cast<uint64_t>(right.value()))};
  }

  std::optional<Fraction> Logical(Op op, const Index& a, const Index& b) {
    if (op == Op::kAnd) return Fraction{sizes_.Min(a, b)};
    if (op == Op::kOr) return Fraction{sizes_.Max(a, b)};
    return op == Op::kXor ? std::optional(Fraction{Abs(a - b)}) : std::nullopt;
  }

  Sizes& sizes_;
  std::unordered_map<uint64_t, Fraction> values_;
  bool is_exact_ = true;
  std::vector<std::pair<Index, DType>> limits_;
};

// Nothing if there are too many sizes to try.
std::optional<bool> AgreeAtAllSizes(const Expr& expr, const Index& index, Sizes& sizes) {
  Indices parts;
  ForEachNode(expr, [&](const Expr& node) {
    parts.insert(parts.end(), node->indices.begin(), node->indices.end());
  });
  if (std::ranges::any_of(parts, &Index::HasVariables)) return false;
  bool agree = true;
  const auto compare = [&](std::span<const int64_t> values) {
    agree = agree &&
            Cast(BindSizes(expr, values), DType::kInt64) == IndexValue(index.BindSizes(values));
  };
  return sizes.bounds().ForEachValue(parts, compare) ? std::optional(agree) : std::nullopt;
}

}  // namespace

std::optional<Index> AsIndex(const Expr& expr, Sizes& sizes) {
  if (IsFloat(expr.type())) return std::nullopt;
  Arithmetic arithmetic(sizes);
  const std::optional<Fraction> value = arithmetic.Of(expr);
  if (!value) return std::nullopt;
  if (!arithmetic.is_exact() || !arithmetic.limits().empty()) {
    const std::optional<bool> agree = AgreeAtAllSizes(expr, value->top, sizes);
    if (!agree.value_or(arithmetic.is_exact())) return std::nullopt;
    for (const auto& [limit, type] : arithmetic.limits()) {
      if (agree) break;
      sizes.Check(limit,
                  Join({sizes.place(), "a size is too large for the ", type, " that holds it"}));
    }
  }
  if (value->top.is_constant()) return value->top;
  const Range bounds = sizes.Bounds(value->top);
  return bounds.min == bounds.max ? bounds.min : value->top;
}

}  // namespace hone::onnx
