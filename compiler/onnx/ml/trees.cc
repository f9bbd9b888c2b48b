// The three operators of tree ensembles.

#include <algorithm>
#include <set>

#include "compiler/onnx/arrays.h"
#include "compiler/onnx/ml/linear.h"
#include "compiler/onnx/ml/operators.h"
#include "compiler/onnx/ml/scores.h"
#include "compiler/onnx/ml/tree_tables.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

// As TreeEnsemble numbers them.
enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

// Integers are compared as float32, as in ONNX Runtime.
Array FloatRows(const Node& node) {
  const Array x = FeatureRows(node);
  return x.type == DType::kFloat64 ? x : CastTo(x, DType::kFloat32);
}

Array Aggregated(const TreeEnsemble& ensemble, const Array& x, Aggregate aggregate) {
  if (aggregate >= Aggregate::kMin) {
    const Reducer reducer = aggregate == Aggregate::kMin ? Reducer::kMin : Reducer::kMax;
    return Each(TreeTotals(ensemble, x, reducer), [&](const Expr& total) {
      return Select(Equal(total, Constant(IdentityOf(reducer, x.type))), Like(total, 0), total);
    });
  }
  Array totals = TreeTotals(ensemble, x, Reducer::kSum);
  if (aggregate == Aggregate::kSum || ensemble.roots.empty()) return totals;
  return Each(totals, [&](const Expr& total) {
    return total / Like(total, static_cast<double>(ensemble.roots.size()));
  });
}

Array WithBase(const Array& scores, const std::vector<double>& base) {
  if (base.empty()) return scores;
  Require(scores.shape[1] == std::ssize(base), "base_values has ", base.size(),
          " entries, but there are ", scores.shape[1], " scores");
  return Each(Op::kAdd, scores, scores.builder->Floats(scores.type, {std::ssize(base)}, base));
}

Values Regressor(const Node& node) {
  const std::string_view name = node.Choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  constexpr std::string_view kNames[] = {"AVERAGE", "SUM", "MIN", "MAX"};
  const Array totals =
      Aggregated(ReadNodeLists(node, "target", node.Count("n_targets", 1)), FloatRows(node),
                 static_cast<Aggregate>(std::ranges::find(kNames, name) - kNames));
  const Array scores = WithBase(totals, FloatsOrTensor(node, "base_values"));
  return {CastTo(Transformed(scores, ReadPostTransform(node)), DType::kFloat32)};
}

// Converters give a binary classifier one score. It is the second class's, whichever it stands
// under: a probability if no weight is negative and nothing transforms it, and otherwise a margin.
Values BinaryClassifier(const Node& node, TreeEnsemble ensemble, int64_t voted) {
  const PostTransform transform = ReadPostTransform(node);
  bool is_probability = transform == PostTransform::kNone || transform == PostTransform::kProbit;
  ensemble.targets = 1;
  for (std::vector<TreeEnsemble::Vote>& leaf : ensemble.leaves) {
    for (auto& [target, weight] : leaf) {
      target = 0;
      is_probability = is_probability && weight >= 0;
    }
  }
  std::vector<double> base = FloatsOrTensor(node, "base_values");
  if (base.size() == 2) base = {base[voted]};
  const Array score = WithBase(TreeTotals(ensemble, FloatRows(node), Reducer::kSum), base);
  const Array both = WithComplement(score, is_probability ? 1 : 0);
  const Array classes = Each(Pick(score, 1, 0), [&](const Expr& x) {
    return Cast(Less(Like(x, is_probability ? 0.5 : 0), x), DType::kInt64);
  });
  return {LabelsOf(node, classes), CastTo(Transformed(both, transform), DType::kFloat32)};
}

Values Classifier(const Node& node) {
  TreeEnsemble ensemble = ReadNodeLists(node, "class", ClassCount(node));
  std::set<int64_t> voted;
  for (const std::vector<TreeEnsemble::Vote>& leaf : ensemble.leaves) {
    for (const auto& [target, weight] : leaf) voted.insert(target);
  }
  if (ensemble.targets == 2 && voted.size() == 1) {
    return BinaryClassifier(node, std::move(ensemble), *voted.begin());
  }
  const Array scores = WithBase(TreeTotals(ensemble, FloatRows(node), Reducer::kSum),
                                FloatsOrTensor(node, "base_values"));
  return {LabelsOf(node, BestClass(scores)),
          CastTo(Transformed(scores, ReadPostTransform(node)), DType::kFloat32)};
}

Values Ensemble(const Node& node) {
  const int64_t aggregate = node.Int("aggregate_function", static_cast<int>(Aggregate::kSum));
  const int64_t transform = node.Int("post_transform", 0);
  Require(aggregate >= 0 && aggregate <= static_cast<int>(Aggregate::kMax),
          "aggregate_function must be from 0 to 3");
  Require(transform >= 0 && transform <= static_cast<int>(PostTransform::kProbit),
          "post_transform must be from 0 to 4");
  const DType type = node.Input(0, Types::kFloats).type;
  const Array totals =
      Aggregated(ReadSplitLists(node), FloatRows(node), static_cast<Aggregate>(aggregate));
  return {CastTo(Transformed(totals, static_cast<PostTransform>(transform)), type)};
}

}  // namespace

Operators TreeOperators() {
  return {
      {"TreeEnsemble", 1,
       "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
       "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
       "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
       "nodes_truenodeids post_transform tree_roots",
       Ensemble},
      {"TreeEnsembleClassifier", 1,
       "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
       "class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids "
       "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
       "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
       "nodes_values_as_tensor post_transform",
       Classifier},
      {"TreeEnsembleRegressor", 1,
       "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids "
       "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true "
       "nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids nodes_values "
       "nodes_values_as_tensor post_transform target_ids target_nodeids target_treeids "
       "target_weights target_weights_as_tensor",
       Regressor},
  };
}

}  // namespace hone::onnx
