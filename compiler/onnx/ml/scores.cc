#include "compiler/onnx/ml/scores.h"

#include <algorithm>
#include <numbers>
#include <ranges>

#include "compiler/onnx/ml/labels.h"
#include "compiler/onnx/ops/activation.h"

namespace hone::onnx {
namespace {

// Winitzki's approximation of the inverse error function, which ONNX Runtime and ONNX's reference
// both use. It is off by up to 0.2%, so the exact function would not match them.
Expr Probit(const Expr& probability) {
  constexpr double kShape = 0.147;
  const Expr one = Like(probability, 1);
  const Expr x = probability + probability - one;
  const Expr log = Log((one - x) * (one + x));
  const Expr middle = Like(x, 2 / (std::numbers::pi * kShape)) + log * Like(x, 0.5);
  const Expr root = Sqrt(Sqrt(middle * middle - log * Like(x, 1 / kShape)) - middle);
  return Select(Less(x, Like(x, 0)), -root, root) * Like(x, std::numbers::sqrt2);
}

// A score of zero takes no share.
Array SoftmaxOfNonzero(const Array& scores) {
  constexpr double kZero = 1e-7;
  const Array powers =
      Each(scores, ReduceOver(scores, {1}, Reducer::kMax), [](const Expr& x, const Expr& top) {
        return Select(LessEqual(Abs(x), Like(x, kZero)), Like(x, 0), Exp(x - top));
      });
  return Each(Op::kDiv, powers, ReduceOver(powers, {1}, Reducer::kSum));
}

}  // namespace

Array FeatureRows(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  RequireRank(x, 1, 2, "the input");
  return x.rank() == 1 ? Reshape(x, Inserted(x.shape, 0, 1)) : x;
}

PostTransform ReadPostTransform(const Node& node) {
  const std::initializer_list<std::string_view> names = {"NONE", "SOFTMAX", "LOGISTIC",
                                                         "SOFTMAX_ZERO", "PROBIT"};
  const std::string_view name = node.Choice("post_transform", names);
  return static_cast<PostTransform>(std::ranges::find(names, name) - names.begin());
}

Array Transformed(const Array& scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::kNone:
      break;
    case PostTransform::kSoftmax:
      return Softmax(scores, {1});
    case PostTransform::kLogistic:
      return Each(scores, ActivationNamed("Sigmoid"));
    case PostTransform::kSoftmaxZero:
      return SoftmaxOfNonzero(scores);
    case PostTransform::kProbit:
      return Each(scores, Probit);
  }
  return scores;
}

Array WithComplement(const Array& score, double total) {
  return Concat({Each(score, [&](const Expr& x) { return Like(x, total) - x; }), score}, 1);
}

int64_t ClassCount(const Node& node) {
  return std::visit([](const auto& names) { return std::ssize(names); }, ReadClasses(node).names);
}

Array BestClass(const Array& scores) {
  if (scores.shape[1] != 2) {
    return Pick(PositionOfBest(scores, {1}, Reducer::kMax, Reducer::kMin), 1, 0);
  }
  // A map fuses with its neighbours, where a search takes two reductions.
  return scores.builder->Map({scores.shape[0]}, [&](const Indices& i) {
    return Cast(Less(scores({i[0], 0}), scores({i[0], 1})), DType::kInt64);
  });
}

Value LabelsOf(const Node& node, const Array& classes) {
  const ClassLabels labels = ReadClasses(node);
  const auto* numbers = std::get_if<std::vector<int64_t>>(&labels.names);
  if (numbers == nullptr) return Labelled(classes, labels);
  const int64_t count = std::ssize(*numbers);
  if (std::ranges::equal(*numbers, std::views::iota(int64_t{0}, count))) return classes;
  const Array table = node.builder().Integers({count}, *numbers);
  return Each(classes, [&](const Expr& position) { return table.Gathered({0}, {0}, {position}); });
}

}  // namespace hone::onnx
