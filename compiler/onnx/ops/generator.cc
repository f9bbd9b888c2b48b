#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/shapes/formulas.h"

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

Index RangedLength(const Node& node, const Expr& start, const Expr& limit, const Scalar& delta) {
  Require(delta.AsDouble() != 0, "its step is 0");
  const auto wide = [](const Expr& value) { return Cast(value, DType::kFloat64); };
  Expr length = Apply(Op::kCeil, {(wide(limit) - wide(start)) / wide(Constant(delta))});
  if (!IsFloat(delta.type())) {
    const Expr step = Abs(Cast(Constant(delta), DType::kInt64));
    const Expr rise = Cast(limit, DType::kInt64) - Cast(start, DType::kInt64);
    length =
        (Larger(delta.AsDouble() > 0 ? rise : -rise, IndexValue(0)) + step - IndexValue(1)) / step;
  }
  if (const auto index = AsIndex(Cast(length, DType::kInt64), node.sizes())) {
    return node.sizes().Max(*index, 0);
  }
  // The length needs fixed sizes. KnownScalar refuses, and names the sizes to bind.
  return FixedLength(node.KnownScalar(0), node.KnownScalar(1), delta);
}

Array Sequenced(const Node& node) {
  const DType type = node.Inputs(Types::kNumbers)[0].type;
  const auto bound = [&](int input) {
    node.ScalarInput(input, Types::kAny);
    return node.builder().ElementFormulas(node.Input(input)).front();
  };
  const Expr start = bound(0);
  const Expr limit = bound(1);
  const Scalar delta = node.KnownScalar(2);
  const Index length = start->op == Op::kConstant && limit->op == Op::kConstant
                           ? FixedLength(start->constant, limit->constant, delta)
                           : RangedLength(node, start, limit, delta);
  return node.builder().Map(CheckedShape(node.sizes(), {length}), [&](const Indices& i) {
    return start + IndexAs(type, i[0]) * Constant(delta);
  });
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
  const int64_t size = node.KnownScalar(0).AsInteger();
  const Shape shape = ToShape({size});
  const auto period = static_cast<double>(node.Flag("periodic", true) ? size : size - 1);
  return node.builder().Table(SupportedType(node.Int("output_datatype", 1)), shape, [&](int64_t k) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(k) / period;
    return Scalar::FromDouble(DType::kFloat64,
                              a0 - a1 * std::cos(angle) + a2 * std::cos(2 * angle));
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
