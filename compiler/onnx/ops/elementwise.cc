#include <cmath>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/quantized/codes.h"

namespace hone::onnx {
namespace {

using enum Types;

template <Op kOp, Types kTypes = kFloats>
Array Unary(const Node& node) {
  return Each(node.Input(0, kTypes), [](const Expr& x) { return Apply(kOp, {x}); });
}

// Integers are already whole.
template <Op kOp>
Array Whole(const Node& node) {
  return IsInteger(node.Input(0).type) ? node.Input(0) : Unary<kOp>(node);
}

Array Erf(const Node& node) {
  return Each(node.Input(0, kNumbers), [](const Expr& x) {
    return Cast(Apply(Op::kErf, {IsFloat(x.type()) ? x : Cast(x, DType::kFloat64)}), x.type());
  });
}

Expr Expm1(const Expr& x) { return Tanh(x * Like(x, 0.5)) * (Exp(x) + Like(x, 1)); }

// Before opset 7, an attribute says at which axis of the first operand the second starts.
Array Aligned(const Node& node, const Array& a, const Array& b) {
  if (!node.Flag("broadcast") || !node.Has("axis") || ElementCount(b.shape) == 1) return b;
  const int trailing = a.rank() - AxisIn(node.Int("axis"), a.rank()) - b.rank();
  Require(trailing >= 0, "the shapes ", a.shape, " and ", b.shape, " do not broadcast");
  return Reshape(b, Chain({b.shape, Shape(trailing, 1)}));
}

Array Pairwise(const Node& node, Types types,
               const std::function<Expr(const Expr&, const Expr&)>& function) {
  const Array a = node.Input(0, types);
  return Each(a, Aligned(node, a, node.InputLike(1, a)), function);
}

template <Op kOp, Types kTypes = kNumbers>
Array Binary(const Node& node) {
  return Pairwise(node, kTypes, [](const Expr& a, const Expr& b) { return Apply(kOp, {a, b}); });
}

template <Op kOp>
Array Swapped(const Node& node) {
  return Pairwise(node, kAny, [](const Expr& a, const Expr& b) { return Apply(kOp, {b, a}); });
}

template <Op kOp, Types kTypes = kNumbers>
Array Variadic(const Node& node) {
  const std::vector<Array> inputs = node.Inputs(kTypes);
  Array total = inputs[0];
  for (size_t k = 1; k < inputs.size(); ++k) total = Each(kOp, total, inputs[k]);
  return total;
}

Array Mean(const Node& node) {
  const auto count = static_cast<double>(node.inputs().size());
  return Each(Variadic<Op::kAdd>(node), [&](const Expr& sum) { return sum / Like(sum, count); });
}

Array Mod(const Node& node) {
  const bool follows_dividend = node.Flag("fmod");
  return Pairwise(node, kNumbers, [&](const Expr& a, const Expr& b) {
    Expr rest = Apply(Op::kRem, {a, b});
    if (follows_dividend) return rest;
    const Expr zero = Like(a, 0);
    const Expr signs_differ = Apply(Op::kXor, {Less(rest, zero), Less(b, zero)});
    rest = Select(And(signs_differ, Not(Equal(rest, zero))), rest + b, rest);
    // A float result takes the divisor's sign, even when it is zero.
    return IsFloat(a.type()) ? Select(Less(b, zero), -Abs(rest), Abs(rest)) : rest;
  });
}

Expr FloatPower(const Expr& x, const Expr& y) {
  // float32 would round some exponents, and make a large odd one even.
  const bool fits = IsFloat(x.type()) && Cast(Cast(y, x.type()), y.type()) == y;
  const DType type = fits ? x.type() : DType::kFloat64;
  return Cast(y->op == Op::kConstant ? Power(Cast(x, type), y->constant.AsDouble())
                                     : Apply(Op::kPow, {Cast(x, type), Cast(y, type)}),
              x.type());
}

// By repeated squaring, which stays exact beyond 2^53. Larger exponents than 63 would overflow.
Expr IntegerPower(const Expr& x, const Expr& y) {
  const Expr low_bits = And(Cast(y, DType::kInt64), IndexValue(63));
  Expr product = Like(x, 1);
  Expr square = x;
  for (int64_t bit = 1; bit < 64; bit *= 2, square = square * square) {
    const Expr is_clear = Equal(And(low_bits, IndexValue(bit)), IndexValue(0));
    product = Select(is_clear, product, product * square);
  }
  return Select(Equal(Cast(low_bits, y.type()), y), product, FloatPower(x, y));
}

Array Pow(const Node& node) {
  const Array base = node.Input(0, kNumbers);
  return Each(base, Aligned(node, base, node.Input(1, kNumbers)),
              IsFloat(base.type) ? FloatPower : IntegerPower);
}

Array BitShift(const Node& node) {
  node.String("direction");
  const bool is_left = node.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return Pairwise(node, kIntegers, [&](const Expr& x, const Expr& count) {
    if (is_left) return Apply(Op::kShiftLeft, {x, count});
    const auto shifted = [&](const Expr& bits) { return Apply(Op::kShiftRight, {bits, count}); };
    // An arithmetic shift: ones enter from the left of a negative number.
    return Select(Less(x, Like(x, 0)), Not(shifted(Not(x))), shifted(x));
  });
}

Array Sign(const Node& node) {
  return Each(node.Input(0, kNumbers), [](const Expr& x) {
    const Expr zero = Like(x, 0);
    return Select(Less(zero, x), Like(x, 1), Select(Less(x, zero), Like(x, -1), x));
  });
}

Array IsInf(const Node& node) {
  return Each(node.Input(0, kFloats), [&](const Expr& x) {
    const auto is = [&](const char* flag, double infinity) {
      return node.Flag(flag, true) ? Equal(x, Like(x, infinity)) : Constant(DType::kBool, 0);
    };
    return Or(is("detect_negative", -INFINITY), is("detect_positive", INFINITY));
  });
}

double LargestFinite(DType type) {
  return Scalar::FromBits(type, Scalar::Highest(type).bits() - 1).AsDouble();
}

// A missing bound is the type's last finite value, so infinities are clipped.
Array Clip(const Node& node) {
  const Array stored = node.Input(0, kNumbers);
  const Array input = node.builder().Widened(stored);
  const auto bound = [&](const char* attribute, int position, double sign) {
    if (node.Has(attribute)) return Constant(input.type, node.Float(attribute));
    if (!node.Has(position)) {
      return IsFloat(input.type) ? Constant(input.type, sign * LargestFinite(stored.type)) : Expr();
    }
    node.InputLike(position, stored);
    return Cast(node.ScalarInput(position, kNumbers), input.type);
  };
  const Expr least = bound("min", 1, -1);
  const Expr most = bound("max", 2, 1);
  const Array y = Each(input, [&](const Expr& x) {
    const Expr raised = least ? Larger(x, least) : x;
    return most ? Smaller(raised, most) : raised;
  });
  return node.builder().Narrowed(y, stored.type);
}

Array Where(const Node& node) {
  const Array condition = node.Input(0, kBools);
  const Array yes = node.Input(1);
  const Array no = node.InputLike(2, yes);
  const Shape values = BroadcastShape(node.sizes(), yes.shape, no.shape);
  return node.builder().Map(
      BroadcastShape(node.sizes(), condition.shape, values), [&](const Indices& i) {
        return Select(condition.Stretched(i), yes.Stretched(i), no.Stretched(i));
      });
}

Array Convert(const Node& node, DType type) {
  const Array input = node.Input(0);
  if (input.type == type) return input;
  const Array wide = node.builder().Widened(input);
  if (!IsCode(type) && !IsCode(input.type)) return CastTo(wide, type);
  return Each(wide, [&](const Expr& x) {
    return IsCode(type) ? Encoded(Decoded(x), type, node.Flag("saturate", true))
                        : Cast(Decoded(x), type);
  });
}

Array BitCast(const Node& node) {
  const Array input = node.Input(0);
  const DType type = SupportedType(node.Int("to"));
  Require(ByteSize(type) == ByteSize(input.type), type, " and ", input.type, " differ in size");
  return Each(input, [&](const Expr& x) {
    if (IsFloat(type) != IsFloat(x.type())) return Bitcast(x, type);
    return IsHalf(type) ? Bitcast(Bitcast(x, DType::kUint16), type) : Cast(x, type);
  });
}

}  // namespace

Operators ElementwiseOperators() {
  constexpr std::string_view kOld = "axis broadcast";
  return {
      {"Abs", 1, "", Unary<Op::kAbs, kNumbers>},
      {"Acos", 1, "", Unary<Op::kAcos>},
      {"Acosh", 1, "", Unary<Op::kAcosh>},
      {"Asin", 1, "", Unary<Op::kAsin>},
      {"Asinh", 1, "", Unary<Op::kAsinh>},
      {"Atan", 1, "", Unary<Op::kAtan>},
      {"Atanh", 1, "", Unary<Op::kAtanh>},
      {"BitwiseNot", 1, "", Unary<Op::kNot, kIntegers>},
      {"Ceil", 1, "", Whole<Op::kCeil>},
      {"Cos", 1, "", Unary<Op::kCos>},
      {"Cosh", 1, "", Unary<Op::kCosh>},
      {"Erf", 1, "", Erf},
      {"Exp", 1, "", Unary<Op::kExp>},
      {"Expm1", 1, "", [](const Node& node) { return Each(node.Input(0, kFloats), Expm1); }},
      {"Floor", 1, "", Whole<Op::kFloor>},
      {"IsInf", 1, "detect_negative detect_positive", IsInf},
      {"IsNaN", 1, "", [](const Node& node) { return Each(node.Input(0, kFloats), IsNan); }},
      {"Log", 1, "", Unary<Op::kLog>},
      {"Log1p", 1, "", [](const Node& node) { return Each(node.Input(0, kFloats), Log1p); }},
      {"Neg", 1, "", Unary<Op::kNeg, kNumbers>},
      {"Not", 1, "", Unary<Op::kNot, kBools>},
      {"Reciprocal", 1, "",
       [](const Node& node) { return Each(node.Input(0, kFloats), Reciprocal); }},
      {"Round", 1, "", Whole<Op::kRoundEven>},
      {"Sign", 1, "", Sign},
      {"Sin", 1, "", Unary<Op::kSin>},
      {"Sinh", 1, "", Unary<Op::kSinh>},
      {"Sqrt", 1, "", Unary<Op::kSqrt>},
      {"Tan", 1, "", Unary<Op::kTan>},

      {"Add", 2, kOld, Binary<Op::kAdd>},
      {"And", 2, kOld, Binary<Op::kAnd, kBools>},
      {"BitShift", 2, "direction", BitShift},
      {"BitwiseAnd", 2, "", Binary<Op::kAnd, kIntegers>},
      {"BitwiseOr", 2, "", Binary<Op::kOr, kIntegers>},
      {"BitwiseXor", 2, "", Binary<Op::kXor, kIntegers>},
      {"Div", 2, kOld, Binary<Op::kDiv>},
      {"Equal", 2, kOld, Binary<Op::kEqual, kAny>},
      {"Greater", 2, kOld, Swapped<Op::kLess>},
      {"GreaterOrEqual", 2, "", Swapped<Op::kLessEqual>},
      {"Less", 2, kOld, Binary<Op::kLess, kAny>},
      {"LessOrEqual", 2, "", Binary<Op::kLessEqual, kAny>},
      {"Mod", 2, "fmod", Mod},
      {"Mul", 2, kOld, Binary<Op::kMul>},
      {"Or", 2, kOld, Binary<Op::kOr, kBools>},
      {"Pow", 2, kOld, Pow},
      {"Sub", 2, kOld, Binary<Op::kSub>},
      {"Xor", 2, kOld, Binary<Op::kXor, kBools>},

      {"Clip", 3, "max min", Clip, Operator::kKeepsTypes},
      {"Max", kMany, "", Variadic<Op::kMax, kAny>},
      {"Mean", kMany, "", Mean},
      {"Min", kMany, "", Variadic<Op::kMin, kAny>},
      {"Sum", kMany, "", Variadic<Op::kAdd>},
      {"Where", 3, "", Where},

      {"BitCast", 1, "to", BitCast, Operator::kKeepsTypes},
      {"Cast", 1, "round_mode saturate to",
       [](const Node& node) { return Convert(node, StoredType(node.Int("to"))); },
       Operator::kKeepsTypes},
      {"CastLike", 2, "round_mode saturate",
       [](const Node& node) { return Convert(node, node.Input(1).type); }, Operator::kKeepsTypes},
  };
}

}  // namespace hone::onnx
