#include <algorithm>
#include <numeric>

#include "compiler/onnx/ml/coupling.h"
#include "compiler/onnx/ml/linear.h"
#include "compiler/onnx/ml/operators.h"

namespace hone::onnx {
namespace {

// Keeps the coupling of probabilities away from a division by zero.
constexpr double kLeastProbability = 1e-7;

// The kernel of each row with each support vector.
Array KernelValues(const Node& node, const Array& x, int64_t count) {
  const Array vectors = WeightRows(node, "support_vectors", count, x);
  const std::string_view kind = node.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  if (kind == "LINEAR") return RowProducts(x, vectors);
  std::vector<double> parameters = node.Floats("kernel_params");
  if (parameters.empty()) parameters.resize(3);
  Require(parameters.size() == 3, "the attribute kernel_params must be gamma, coef0 and degree");
  const Expr gamma = Constant(x.type, parameters[0]);
  if (kind == "RBF") {
    // Not by way of a matrix product, which would cancel for rows far from the origin.
    const Array columns = Transpose(vectors, {1, 0});
    const auto term = [&](const Indices& i, const Indices& k) {
      const Expr gap = x({i[0], k[0]}) - columns({k[0], i[1]});
      return gap * gap;
    };
    const Array distances =
        node.builder().Reduce({x.shape[0], count}, {vectors.shape[1]}, Reducer::kSum, term);
    return Each(distances, [&](const Expr& squared) { return Exp(-gamma * squared); });
  }
  return Each(RowProducts(x, vectors), [&](const Expr& product) {
    const Expr base = gamma * product + Like(product, parameters[1]);
    if (kind == "SIGMOID") return Tanh(base);
    const double degree = parameters[2];
    if (degree == 2) return base * base;
    return degree == 3 ? base * base * base : Power(base, degree);
  });
}

Array SvmRegressor(const Node& node) {
  const Array x = CastTo(FeatureRows(node), DType::kFloat32);
  ReadPostTransform(node);  // ONNX Runtime checks it, and never applies it.
  const Array terms =
      node.Int("n_supports", 0) == 0 ? x : KernelValues(node, x, node.Count("n_supports"));
  const Array y = Each(Op::kAdd, RowProducts(terms, WeightRows(node, "coefficients", 1, terms)),
                       FloatList(node, "rho", 1));
  if (!node.Flag("one_class")) return y;
  return Each(y,
              [](const Expr& v) { return Select(Less(Like(v, 0), v), Like(v, 1), Like(v, -1)); });
}

// Pairs of classes are in the order (0, 1), (0, 2), ..., (1, 2), ...
int64_t PairIndex(int64_t a, int64_t b, int64_t classes) {
  const auto [low, high] = std::minmax(a, b);
  return low * classes - low * (low + 1) / 2 + high - low - 1;
}

// A vector has a coefficient for each class but its own. This spreads them over [vectors, pairs],
// so that all decisions are one matrix product.
Array PairWeights(const Node& node, const std::vector<int64_t>& counts, int64_t vectors) {
  const int64_t classes = std::ssize(counts);
  const int64_t pairs = classes * (classes - 1) / 2;
  const std::vector<double> coefficients = node.Floats("coefficients");
  Require(std::ssize(coefficients) == (classes - 1) * vectors, "the attribute coefficients has ",
          coefficients.size(), " values, but must have ", classes - 1, " x ", vectors);
  if (vectors > kMaxShapeWork / 2 / pairs) {
    Unsupported(vectors, " support vectors times ", pairs,
                " pairs of classes is over the limit of ", kMaxShapeWork / 2);
  }
  std::vector<double> weights(vectors * pairs);
  for (int64_t own = 0, vector = 0; own < classes; ++own) {
    for (const int64_t end = vector + counts[own]; vector < end; ++vector) {
      for (int64_t k = 0; k < classes - 1; ++k) {
        const int64_t pair = PairIndex(own, k < own ? k : k + 1, classes);
        weights[vector * pairs + pair] = coefficients[k * vectors + vector];
      }
    }
  }
  return node.builder().Floats(DType::kFloat32, {vectors, pairs}, weights);
}

// From the first class's share of each pair, a [rows, classes, classes] with each class's share
// against each other, and 0 against itself.
Array Tournament(const Array& shares, int64_t classes) {
  const Array pairs = shares.builder->Table(DType::kInt64, {classes, classes}, [&](int64_t k) {
    const int64_t a = k / classes;
    const int64_t b = k % classes;
    return Scalar::FromInteger(DType::kInt64, a == b ? 0 : PairIndex(a, b, classes));
  });
  return shares.builder->Map({shares.shape[0], classes, classes}, [&](const Indices& i) {
    const Expr share = shares.Gathered({i[0], 0}, {1}, {pairs({i[1], i[2]})});
    const Expr own = IndexValue(i[1]);
    const Expr other = IndexValue(i[2]);
    return Select(Less(own, other), share,
                  Select(Less(other, own), Like(share, 1) - share, Like(share, 0)));
  });
}

// Platt's sigmoid of each decision.
Array PairProbabilities(const Node& node, const Array& decisions) {
  const Array slopes = FloatList(node, "prob_a", Fixed(decisions.shape[1]));
  const Array offsets = FloatList(node, "prob_b", Fixed(decisions.shape[1]));
  return node.builder().Map(decisions.shape, [&](const Indices& i) {
    const Expr odds = Exp(decisions(i) * slopes({i[1]}) + offsets({i[1]}));
    const Expr probability = Reciprocal(Like(odds, 1) + odds);
    return Smaller(Larger(probability, Like(odds, kLeastProbability)),
                   Like(odds, 1 - kLeastProbability));
  });
}

// Without support vectors, there is a row of weights for each class.
Values OneAgainstAll(const Node& node, const Array& x, int64_t classes) {
  const std::vector<double> rho = node.Floats("rho");
  Require(!rho.empty(), "the attribute rho is missing");
  const Array scores = Each(RowProducts(x, WeightRows(node, "coefficients", classes, x)),
                            [&](const Expr& sum) { return sum + Like(sum, rho[0]); });
  Array best = BestClass(scores);
  if (classes == 2 && node.Floats("prob_a").empty()) {
    // ONNX Runtime picks the second class whenever either score is high.
    const bool has_negative =
        std::ranges::any_of(node.Floats("coefficients"), [](double weight) { return weight < 0; });
    best = Each(best, Pick(ReduceOver(scores, {1}, Reducer::kMax), 1, 0),
                [&](const Expr& position, const Expr& top) {
                  return Select(
                      has_negative ? Less(Like(top, 0), top) : LessEqual(Like(top, 0.5), top),
                      IndexValue(1), position);
                });
  }
  return {LabelsOf(node, best), Transformed(scores, ReadPostTransform(node))};
}

// The label is the class that wins most pairs, even where another is more probable.
Values SvmClassifier(const Node& node) {
  const Array x = CastTo(FeatureRows(node), DType::kFloat32);
  const int64_t classes = ClassCount(node);
  Require(classes >= 2 && classes <= kMaxStep, "it must have from 2 to ", kMaxStep, " classes");
  const std::vector<int64_t> counts = node.Steps("vectors_per_class", classes, 0);
  const int64_t vectors = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  if (vectors == 0) return OneAgainstAll(node, x, classes);

  const Array kernels = KernelValues(node, x, vectors);
  const Array sums = MatMul(kernels, PairWeights(node, counts, vectors));
  const Array decisions = Each(Op::kAdd, sums, FloatList(node, "rho", Fixed(sums.shape[1])));
  const Array wins =
      Each(decisions, [](const Expr& v) { return Cast(Less(Like(v, 0), v), DType::kFloat32); });
  const Array votes = Pick(ReduceOver(Tournament(wins, classes), {2}, Reducer::kSum), 2, 0);
  const Value labels = LabelsOf(node, BestClass(votes));

  const PostTransform transform = ReadPostTransform(node);
  if (!node.Floats("prob_a").empty() || !node.Floats("prob_b").empty()) {
    const Array beats = Tournament(PairProbabilities(node, decisions), classes);
    return {labels, Transformed(CoupledProbabilities(beats), transform)};
  }
  if (classes > 2) return {labels, Transformed(decisions, transform)};
  return {labels, transform == PostTransform::kNone ? WithComplement(decisions, 0)
                                                    : BothClasses(decisions, transform)};
}

}  // namespace

Operators SupportVectorOperators() {
  return {
      {"SVMClassifier", 1,
       "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform "
       "prob_a prob_b rho support_vectors vectors_per_class",
       SvmClassifier},
      {"SVMRegressor", 1,
       "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
       "support_vectors",
       SvmRegressor},
  };
}

}  // namespace hone::onnx
