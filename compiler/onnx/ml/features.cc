// The operators that scale, fill and select the features of rows.

#include <cmath>

#include "compiler/onnx/ml/operators.h"

namespace hone::onnx {
namespace {

// The most steps to spend on learning which columns a node selects.
constexpr int64_t kSelectionWork = 1 << 16;

// A list with one value for all features, or one for each. It broadcasts to `x`.
Array ByFeature(const Node& node, std::string_view name, const Array& x, DType type) {
  RequireRank(x, 1, kMaxRank, "the input");
  const auto checked_shape = [&](int64_t count) -> Shape {
    Require(count > 0, "the attribute ", name, " is missing");
    if (count > 1) {
      node.sizes().Agree(x.shape.back(), count, "the attribute ", name, " has ", count,
                         " values, but the input has ", x.shape.back(), " features");
    }
    return {count};
  };
  if (IsFloat(type)) {
    const std::vector<double> values = node.Floats(name);
    return node.builder().Floats(type, checked_shape(std::ssize(values)), values);
  }
  const std::vector<int64_t> values = node.Ints(name);
  return CastTo(node.builder().Integers(checked_shape(std::ssize(values)), values), type);
}

// A tree may compare the result with a threshold, so it must round exactly as ONNX Runtime's does.
Array Scaler(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  const DType type = IsFloat(x.type) ? x.type : DType::kFloat32;
  const Array offset = ByFeature(node, "offset", x, type);
  const Array scale = ByFeature(node, "scale", x, type);
  return node.builder().Map(x.shape, [&](const Indices& i) {
    return Cast((Cast(x(i), type) - offset.Stretched(i)) * scale.Stretched(i), DType::kFloat32);
  });
}

Array Imputer(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  const bool is_float = IsFloat(x.type);
  const Array fill =
      ByFeature(node, is_float ? "imputed_value_floats" : "imputed_value_int64s", x, x.type);
  const Scalar missing = is_float
                             ? Scalar::FromDouble(x.type, node.Float("replaced_value_float", 0))
                             : Scalar::FromInteger(x.type, node.Int("replaced_value_int64", 0));
  return node.builder().Map(x.shape, [&](const Indices& i) {
    const Expr is_missing =
        std::isnan(missing.AsDouble()) ? IsNan(x(i)) : Equal(x(i), Constant(missing));
    return Select(is_missing, fill.Stretched(i), x(i));
  });
}

Array Binarizer(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  const DType type = IsFloat(x.type) ? x.type : DType::kFloat64;
  const Expr threshold = Constant(type, node.Float("threshold", 0));
  return Each(x,
              [&](const Expr& value) { return Cast(Less(threshold, Cast(value, type)), x.type); });
}

Array Normalizer(const Node& node) {
  const Array x = CastTo(node.Input(0, Types::kNumbers), DType::kFloat32);
  RequireRank(x, 1, 2, "the input");
  const std::string_view norm = node.Choice("norm", {"MAX", "L1", "L2"});
  const auto term = [&](const Indices& i) {
    const Expr value = x(i);
    // MAX takes the largest value, not the largest magnitude.
    if (norm == "MAX") return Select(IsNan(value), Like(value, -INFINITY), value);
    return norm == "L1" ? Abs(value) : value * value;
  };
  const Array totals = ReduceOver(node.builder(), x.shape, {x.rank() - 1},
                                  norm == "MAX" ? Reducer::kMax : Reducer::kSum, term);
  const Array divisors = Each(totals, [&](const Expr& total) {
    return Select(Equal(total, Like(total, 0)), Like(total, 1), norm == "L2" ? Sqrt(total) : total);
  });
  return Each(Op::kDiv, x, divisors);
}

Array ArrayFeatureExtractor(const Node& node) {
  Array x = node.Input(0);
  RequireRank(x, 1, kMaxRank, "the input");
  if (x.rank() == 1) x = Reshape(x, Inserted(x.shape, 0, 1));
  const int axis = x.rank() - 1;
  const Index width = x.shape[axis];
  const Array given = node.Input(1, Types::kIntegers);
  const Array indices = Reshape(given, {ElementCount(given.shape)});
  // Known columns are often a slice, which needs no gather.
  if (const auto known = node.builder().ElementsIfCheap(indices, kSelectionWork);
      known && width.is_constant()) {
    std::vector<int64_t> columns;
    for (const Scalar& index : *known) {
      const int64_t column = columns.emplace_back(index.AsInteger());
      Require(column >= 0 && column < width.value(), "the index ", column, " is out of range for ",
              width.value(), " features");
    }
    return Take(x, axis, columns);
  }
  RequireSomethingToIndex(indices, {width});
  return node.builder().Map(With(x.shape, axis, indices.shape[0]), [&](const Indices& i) {
    return x.Gathered(i, {axis}, {CheckedOffset(indices({i[axis]}), width)});
  });
}

// Each input is cut, or padded with zeros, to the width that the node gives it.
Array FeatureVectorizer(const Node& node) {
  const std::vector<int64_t> widths = node.Ints("inputdimensions");
  Require(!widths.empty() && widths.size() == node.inputs().size(),
          "the attribute inputdimensions has ", widths.size(), " values for ", node.inputs().size(),
          " inputs");
  std::vector<Array> parts;
  for (int k = 0; const int64_t width : node.Steps("inputdimensions", widths.size(), 0)) {
    const Array x = CastTo(node.Input(k++, Types::kNumbers), DType::kFloat32);
    RequireRank(x, 1, kMaxRank, "an input");
    const Shape shape = x.rank() == 1 ? Inserted(x.shape, 0, 1) : x.shape;
    const Index given = ElementCount(Tail(shape, 1));
    parts.push_back(
        Pad(Reshape(x, {shape[0], given}), {0}, {width - given}, Constant(DType::kFloat32, 0)));
  }
  return Concat(parts, 1);
}

}  // namespace

Operators FeatureOperators() {
  return {
      {"ArrayFeatureExtractor", 2, "", ArrayFeatureExtractor},
      {"Binarizer", 1, "threshold", Binarizer},
      {"FeatureVectorizer", kMany, "inputdimensions", FeatureVectorizer},
      {"Imputer", 1,
       "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
       Imputer},
      {"Normalizer", 1, "norm", Normalizer},
      {"Scaler", 1, "offset scale", Scaler},
  };
}

}  // namespace hone::onnx
