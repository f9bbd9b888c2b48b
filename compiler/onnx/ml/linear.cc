#include "compiler/onnx/ml/linear.h"

#include "compiler/onnx/ml/operators.h"

namespace hone::onnx {
namespace {

Array LinearScores(const Node& node, int64_t columns) {
  const Array x = CastTo(FeatureRows(node), DType::kFloat32);
  const Array products = RowProducts(x, WeightRows(node, "coefficients", columns, x));
  if (node.Floats("intercepts").empty()) return products;
  return Each(Op::kAdd, products, FloatList(node, "intercepts", columns));
}

Array LinearRegressor(const Node& node) {
  const int64_t targets = node.Count("targets", 1);
  const Array scores = LinearScores(node, targets);
  const PostTransform transform = ReadPostTransform(node);
  // ONNX Runtime applies only PROBIT to a single target.
  const bool applies = targets > 1 || transform == PostTransform::kProbit;
  return applies ? Transformed(scores, transform) : scores;
}

Values LinearClassifier(const Node& node) {
  const int64_t classes = ClassCount(node);
  Require(classes >= 2, "it must have two classes or more");
  const PostTransform transform = ReadPostTransform(node);
  if (classes > 2 || node.Floats("intercepts").size() != 1) {
    const Array scores = LinearScores(node, classes);
    return {LabelsOf(node, BestClass(scores)), Transformed(scores, transform)};
  }
  // The one score is that of the second class.
  const Array score = LinearScores(node, 1);
  return {LabelsOf(node, BestClass(WithComplement(score, 0))), BothClasses(score, transform)};
}

}  // namespace

Array FloatList(const Node& node, std::string_view name, int64_t count) {
  const std::vector<double> values = node.Floats(name);
  Require(std::ssize(values) == count, "the attribute ", name, " has ", values.size(),
          " values, but must have ", count);
  return node.builder().Floats(DType::kFloat32, {count}, values);
}

Array WeightRows(const Node& node, std::string_view name, int64_t count, const Array& x) {
  const std::vector<double> values = node.Floats(name);
  const std::string problem = Join({"the attribute ", name, " has ", values.size(),
                                    " values, but must have ", count, " x ", x.shape[1]});
  const int64_t features = std::ssize(values) / count;
  Require(features > 0 && features * count == std::ssize(values), problem);
  node.sizes().Agree(x.shape[1], features, problem);
  return node.builder().Floats(DType::kFloat32, {count, features}, values);
}

Array RowProducts(const Array& x, const Array& weights) {
  return MatMul(x, Transpose(weights, {1, 0}));
}

Array BothClasses(const Array& score, PostTransform transform) {
  if (transform == PostTransform::kLogistic) {
    return Transformed(WithComplement(score, 0), transform);
  }
  const Array both = WithComplement(score, 1);
  return transform == PostTransform::kProbit ? Transformed(both, transform) : both;
}

Operators LinearOperators() {
  return {
      {"LinearClassifier", 1,
       "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
       LinearClassifier},
      {"LinearRegressor", 1, "coefficients intercepts post_transform targets", LinearRegressor},
  };
}

}  // namespace hone::onnx
