#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Array Literal(const Node& node) {
  Builder& builder = node.builder();
  if (node.Has("value_int")) return builder.Integers({}, {node.Int("value_int")});
  if (node.Has("value_float"))
    return builder.Floats(DType::kFloat32, {}, {node.Float("value_float")});
  if (node.Has("value_ints")) {
    const std::vector<int64_t> values = node.Ints("value_ints");
    return builder.Integers({std::ssize(values)}, values);
  }
  if (node.Has("value_floats")) {
    const std::vector<double> values = node.Floats("value_floats");
    return builder.Floats(DType::kFloat32, {std::ssize(values)}, values);
  }
  if (node.Has("value_string") || node.Has("value_strings")) {
    Unsupported("the type string is not supported");
  }
  return node.TensorAttribute(node.Has("sparse_value") ? "sparse_value" : "value");
}

Array ConstantOfShape(const Node& node) {
  const Shape shape = node.KnownShape(0);
  if (!node.Has("value")) return Filled(node.builder(), shape, Constant(DType::kFloat32, 0));
  const Array value = node.TensorAttribute("value");
  Require(ElementCount(value.shape) == 1, "the attribute value must have one element");
  return Filled(node.builder(), shape, value(Indices(value.rank())));
}

Index FixedLength(const Scalar& start, const Scalar& limit, const Scalar& delta) {
  // A long double holds every int64.
  const auto exact = [](const Scalar& value) -> long double {
    if (IsFloat(value.type())) return value.AsDouble();
    return value.AsInteger();
  };
  const double count = std::ceil(static_cast<double>((exact(limit) - exact(start)) / exact(delta)));
  Require(delta.AsDouble() != 0 && !std::isnan(count), "its step is 0, or a bound is not a number");
  return Scalar::FromDouble(DType::kInt64, std::max(count, 0.0)).AsInteger();
}

// As an int64, which is negative for a step of 0.
Expr LengthOf(const Expr& start, const Expr& limit, const Expr& delta) {
  const DType type = IsFloat(delta.type()) ? DType::kFloat64 : DType::kInt64;
  const Expr step = Abs(Cast(delta, type));
  const Expr rise = Cast(limit, type) - Cast(start, type);
  const Expr way = Larger(Select(Less(delta, Like(delta, 0)), -rise, rise), Like(rise, 0));
  const Expr length =
      IsFloat(type) ? Apply(Op::kCeil, {way / step}) : (way + (step - Like(step, 1))) / step;
  return Select(Equal(delta, Like(delta, 0)), IndexValue(-1), Cast(length, DType::kInt64));
}

Array Sequenced(const Node& node) {
  constexpr int64_t kLikelyLength = 256;
  const DType type = node.Inputs(Types::kNumbers)[0].type;
  const auto operand = [&](int input) {
    node.ScalarInput(input, Types::kAny);
    return node.builder().ElementFormulas(node.Input(input)).front();
  };
  const Expr start = operand(0);
  const Expr limit = operand(1);
  const Expr delta = operand(2);
  Require(delta != Like(delta, 0), "its step is 0");
  const Index length =
      start->op == Op::kConstant && limit->op == Op::kConstant && delta->op == Op::kConstant
          ? FixedLength(start->constant, limit->constant, delta->constant)
          : node.builder().SizeOf(LengthOf(start, limit, delta),
                                  "the length of " + node.output_name(),
                                  ExpectedExtent(kLikelyLength));
  return node.builder().Map(CheckedShape(node.sizes(), {length}),
                            [&](const Indices& i) { return start + IndexAs(type, i[0]) * delta; });
}

Array EyeLike(const Node& node) {
  const Array x = node.Input(0);
  RequireRank(x, 2, 2, "the input");
  const DType type = node.Has("dtype") ? SupportedType(node.Int("dtype")) : x.type;
  return node.builder().Map(x.shape, [&](const Indices& i) {
    return Select(Equal(IndexValue(i[1] - i[0]), IndexValue(node.Int("k", 0))), Constant(type, 1),
                  Constant(type, 0));
  });
}

// a0 - a1 cos(t) + a2 cos(2t) over one period.
Array CosineWindow(const Node& node, double a0, double a1, double a2) {
  const Shape shape = CheckedShape(node.sizes(), {node.KnownSize(0)});
  const Expr period =
      IndexAs(DType::kFloat64, node.Flag("periodic", true) ? shape[0] : shape[0] - 1);
  return node.builder().Map(shape, [&](const Indices& i) {
    const Expr angle = Like(period, 2 * std::numbers::pi) * IndexAs(DType::kFloat64, i[0]) / period;
    const auto wave = [&](double weight, double multiple) {
      return Like(angle, weight) * Apply(Op::kCos, {Like(angle, multiple) * angle});
    };
    return Cast(Like(angle, a0) - wave(a1, 1) + wave(a2, 2),
                SupportedType(node.Int("output_datatype", 1)));
  });
}

Array HammingWindow(const Node& node) {
  if (node.opset() < 29) return CosineWindow(node, 25.0 / 46, 21.0 / 46, 0);
  return CosineWindow(node, node.Float("alpha", 0.54), node.Float("beta", 0.46), 0);
}

}  // namespace

Operators GeneratorOperators() {
  constexpr std::string_view kWindow = "output_datatype periodic";
  return {
      {"BlackmanWindow", 1, kWindow,
       [](const Node& node) { return CosineWindow(node, 0.42, 0.5, 0.08); }},
      {"Constant", 0,
       "sparse_value value value_float value_floats value_int value_ints value_string "
       "value_strings",
       Literal},
      {"ConstantOfShape", 1, "value", ConstantOfShape},
      {"EyeLike", 1, "dtype k", EyeLike, Operator::kKeepsTypes},
      {"HammingWindow", 1, "alpha beta output_datatype periodic", HammingWindow},
      {"HannWindow", 1, kWindow, [](const Node& node) { return CosineWindow(node, 0.5, 0.5, 0); }},
      {"Range", 3, "stash_type", Sequenced},
  };
}

}  // namespace hone::onnx
