#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Array LossOf(const Node& node, const Array& log_probabilities) {
  const Array& x = log_probabilities;
  const Array labels = node.Input(1, Types::kIntegers);
  RequireShape(labels, Without(x.shape, 1), "the target");
  if (!x.shape[1].is_constant()) RequireSomethingToIndex(labels, {x.shape[1]});
  Builder& builder = node.builder();
  const Array weights =
      node.Has(2) ? node.InputLike(2, x) : Filled(builder, {x.shape[1]}, Constant(x.type, 1));
  RequireShape(weights, {x.shape[1]}, "the weight");

  // `term` gets the label's class and weight.
  const auto unless_ignored = [&](const std::function<Expr(const Indices&, Expr, Expr)>& term) {
    return builder.Map(labels.shape, [&](const Indices& i) {
      const Expr label = Cast(labels(i), DType::kInt64);
      const Expr is_ignored = node.Has("ignore_index")
                                  ? Equal(label, IndexValue(node.Int("ignore_index")))
                                  : Constant(DType::kBool, 0);
      const Expr position = CheckedPosition(Select(is_ignored, IndexValue(0), label), x.shape[1]);
      return Select(is_ignored, Constant(x.type, 0),
                    term(i, position, weights.Gathered({0}, {0}, {position})));
    });
  };
  Array losses = unless_ignored([&](const Indices& i, const Expr& position, const Expr& weight) {
    return -x.Gathered(Inserted(i, 1, 0), {1}, {position}) * weight;
  });
  const std::string_view reduction = node.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [](const Array& terms) {
    return Reshape(ReduceOver(terms, AxisRange(0, terms.rank()), Reducer::kSum), {});
  };
  Array sum = total(losses);
  if (reduction == "sum") return sum;
  return Each(
      Op::kDiv, sum,
      total(unless_ignored([](const Indices&, const Expr&, Expr weight) { return weight; })));
}

Array Scores(const Node& node) {
  Array scores = node.Input(0, Types::kFloats);
  RequireRank(scores, 2, kMaxRank, "the input");
  return scores;
}

Values SoftmaxCrossEntropyLoss(const Node& node) {
  const Array log_probabilities = LogSoftmax(Scores(node), {1});
  return {LossOf(node, log_probabilities), log_probabilities};
}

}  // namespace

Operators LossOperators() {
  return {
      {"NegativeLogLikelihoodLoss", 3, "ignore_index reduction",
       [](const Node& node) { return LossOf(node, Scores(node)); }},
      {"SoftmaxCrossEntropyLoss", 3, "ignore_index reduction", SoftmaxCrossEntropyLoss},
  };
}

}  // namespace hone::onnx
