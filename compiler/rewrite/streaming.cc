#include "compiler/rewrite/streaming.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace hone {
namespace {

// A score with this added has no weight beside any other.
constexpr double kHidden = -0x1p126;
constexpr int64_t kManyKeys = 512;
constexpr int64_t kManyQueries = 64;

// The stages, whose last axis is that of the keys.
struct Softmax {
  TensorId maximum;
  TensorId powers;
  TensorId sum;
  Indices row;  // of the powers, by the product's axes
};

bool IsLoad(const Expr& expr) { return expr->op == Op::kLoad && expr->operands.empty(); }

bool ReducesKeys(const Tensor& stage, Reducer reducer, const Tensor& powers) {
  return stage.kind == TensorKind::kReduce && stage.reducer == reducer &&
         stage.inner_shape.size() == 1 && stage.IterationShape() == powers.shape;
}

std::optional<Softmax> SoftmaxOf(const StageGraph& graph, TensorId id, const Expr& weight) {
  const Tensor& product = graph.tensors[id];
  if (!IsLoad(weight) || weight->indices.empty()) return std::nullopt;
  const Tensor& powers = graph.tensors[weight->tensor];
  if (powers.kind != TensorKind::kMap || powers.shape.back() != product.inner_shape[0] ||
      weight->indices.back() != AxesOf(product.IterationShape()).back()) {
    return std::nullopt;
  }
  const bool is_scaled =
      powers.value->op == Op::kMul && powers.value->operands[1]->op == Op::kConstant;
  const Expr& power = is_scaled ? powers.value->operands[0] : powers.value;
  if (power->op != Op::kExp || power->operands[0]->op != Op::kSub) return std::nullopt;
  const Expr& top = power->operands[0]->operands[1];
  const Indices axes = AxesOf(powers.shape);
  if (!IsLoad(top) || top->indices != Indices(axes.begin(), axes.end() - 1)) return std::nullopt;

  const std::vector<std::vector<TensorId>> readers = ReadersOf(graph.tensors);
  const std::vector<TensorId>& of_powers = readers[weight->tensor];
  if (of_powers.size() != 2 || of_powers[1] != id) return std::nullopt;
  Softmax softmax{top->tensor,
                  weight->tensor,
                  of_powers[0],
                  {weight->indices.begin(), weight->indices.end() - 1}};
  const Tensor& maximum = graph.tensors[softmax.maximum];
  const Tensor& sum = graph.tensors[softmax.sum];
  const Expr total = Accumulator(DType::kFloat32);
  const Expr is_hidden = Apply(Op::kEqual, {total, Constant(total.type(), -INFINITY)});
  const auto reads = [](const Expr& expr, TensorId source) {
    return std::ranges::count(LoadsIn(expr), source, &ExprNode::tensor);
  };
  const bool fits =
      ReducesKeys(maximum, Reducer::kMax, powers) && ReducesKeys(sum, Reducer::kSum, powers) &&
      maximum.term == power->operands[0]->operands[0] &&
      (maximum.value == total ||
       maximum.value == Select(is_hidden, Constant(total.type(), 0), total)) &&
      sum.type == total.type() && sum.term == Load(softmax.powers, powers.type, axes) &&
      readers[softmax.maximum].size() == 1 && readers[softmax.sum] == std::vector{id} &&
      reads(product.term, softmax.powers) == 1 && reads(product.term, softmax.sum) == 0 &&
      reads(product.value, softmax.powers) + reads(sum.value, softmax.powers) == 0 &&
      std::ranges::none_of(softmax.row, [&](const Index& i) { return i.Uses(product.rank()); });
  return fits ? std::optional(softmax) : std::nullopt;
}

// Works out from the masks alone which scores are hidden.
class Masks {
 public:
  explicit Masks(const StageGraph& graph) : graph_(graph) {}

  Expr Hides(const Expr& score) const { return HidesDefined(Defined(score)); }

 private:
  // In terms of the operands, with an accumulator for the products.
  Expr Defined(const Expr& root) const {
    return Rewrite(root, [&](const Expr& expr) {
      if (!IsLoad(expr) || !graph_.tensors[expr->tensor].is_regular()) return expr;
      return Defined(Substitute(graph_.tensors[expr->tensor].value, expr->indices));
    });
  }

  bool IsOfOperands(const Expr& root) const {
    bool is_of_operands = true;
    ForEachNode(root, [&](const Expr& expr) {
      is_of_operands &= expr->op != Op::kAccumulator && expr->tensor < graph_.operand_count;
    });
    return is_of_operands;
  }

  Expr HidesDefined(const Expr& score) const {
    if (IsOfOperands(score)) return Apply(Op::kLessEqual, {score, Constant(score.type(), kHidden)});
    Expr never = Constant(DType::kBool, 0);
    const std::vector<Expr>& operands = score->operands;
    const bool chooses =
        score->op == Op::kGuard || (score->op == Op::kSelect && IsOfOperands(operands[0]));
    if (!chooses && score->op != Op::kAdd && score->op != Op::kMax) return never;
    const Expr a = HidesDefined(operands[operands.size() - 2]);
    const Expr b = HidesDefined(operands.back());
    if (a == b) return a;
    if (score->op == Op::kGuard) return Guard(score->indices, a, b);
    if (score->op == Op::kSelect) return Select(operands[0], a, b);
    if (a == never || b == never) return score->op == Op::kMax ? never : a == never ? b : a;
    return Apply(score->op == Op::kMax ? Op::kAnd : Op::kOr, {a, b});
  }

  const StageGraph& graph_;
};

// Adds a stage with the number of keys up to a row's last visible one. A row that has none needs
// them all, since a finite mask then gives each the same weight.
Expr AddReach(StageGraph& graph, const Softmax& softmax) {
  const Tensor maximum = graph.tensors[softmax.maximum];
  const Expr hidden = Masks(graph).Hides(maximum.term);
  if (!UsesVariable(hidden, maximum.rank())) return {};
  Tensor reach{.kind = TensorKind::kReduce,
               .type = DType::kInt32,
               .inner_shape = maximum.inner_shape,
               .reducer = Reducer::kMax};
  Indices variables(maximum.rank());
  Indices subscripts;
  for (int axis = 0; axis < maximum.rank(); ++axis) {
    if (!UsesVariable(hidden, axis)) continue;
    variables[axis] = Index::Axis(reach.rank(), maximum.shape[axis]);
    reach.shape.push_back(maximum.shape[axis]);
    subscripts.push_back(softmax.row[axis]);
  }
  // What differs for every head is a bias, and would be read twice for nothing.
  if (!LoadsIn(hidden).empty() && ElementCount(reach.shape) == ElementCount(maximum.shape)) {
    return {};
  }
  const Index& keys = maximum.inner_shape[0];
  variables.push_back(Index::Axis(reach.rank(), keys));
  const Expr zero = Constant(reach.type, 0);
  const Expr last = Accumulator(reach.type);
  reach.term = Select(Substitute(hidden, variables), zero,
                      Cast(IndexValue(variables.back() + 1), reach.type));
  reach.value = Select(Apply(Op::kEqual, {last, zero}), Cast(IndexValue(keys), reach.type), last);
  return Load(graph.AddBefore(graph.order.front(), std::move(reach)), DType::kInt32, subscripts);
}

}  // namespace

bool RewriteAsStreaming(StageGraph& graph, TensorId id) {
  const Tensor& product = graph.tensors[id];
  // The sums so far wait in the product's own buffer.
  if (!product.is_contraction() || product.inner_shape.size() != 1 ||
      product.inner_shape[0].range().min < 1 || product.type != DType::kFloat32 ||
      product.term.type() != DType::kFloat32) {
    return false;
  }
  std::optional<Softmax> softmax = SoftmaxOf(graph, id, product.term->operands[0]);
  if (!softmax) softmax = SoftmaxOf(graph, id, product.term->operands[1]);
  if (!softmax) return false;

  const Expr total = Accumulator(DType::kFloat32);
  Tensor& maximum = graph.tensors[softmax->maximum];
  Tensor& sum = graph.tensors[softmax->sum];
  // The running maximum stays finite, so a row of -inf sums to 0 where a plain softmax has NaN.
  if (maximum.value == total) {
    const Expr is_empty = Apply(Op::kEqual, {total, Constant(total.type(), 0)});
    sum.value = ReplaceAccumulator(sum.value, Select(is_empty, Constant(total.type(), NAN), total));
  }
  maximum.value =
      Apply(Op::kMax, {total, Constant(total.type(), std::numeric_limits<float>::lowest())});

  const Indices row = AxesOf(maximum.shape);
  const TensorId factors = graph.Add({.shape = maximum.shape});
  graph.notes[softmax->maximum].rescale = graph.notes[softmax->sum].rescale =
      Load(factors, total.type(), row);
  graph.notes[id].rescale = Load(factors, total.type(), softmax->row);
  const Expr reach = AddReach(graph, *softmax);
  graph.notes[id].reach = reach;
  graph.streamed = id;
  for (const TensorId stage : graph.order) {
    const Shape& shape = graph.tensors[stage].shape;
    const Shape& scores = graph.tensors[softmax->powers].shape;
    graph.notes[stage].holds_scores = stage <= softmax->powers && !shape.empty() &&
                                      shape.back() == scores.back() &&
                                      ElementCount(shape) == ElementCount(scores);
  }
  return true;
}

bool MustStream(const StageGraph& graph) {
  const Tensor& product = graph.tensors[graph.streamed];
  const std::optional<Contraction> sides = graph.ContractionOf(graph.streamed);
  const AxisSet rows = AxesIn(graph.notes[graph.streamed].rescale) & ~sides->batch;
  bool has_many_queries = false;
  for (int axis = 0; axis < product.rank(); ++axis) {
    const Index& extent = product.shape[axis];
    // A variant for one query at a time gives way to another when more come.
    has_many_queries |=
        Has(rows, axis) && extent.range().max > kManyQueries && graph.AtPoint(extent) > 1;
  }
  return has_many_queries && product.inner_shape[0].range().max > kManyKeys;
}

}  // namespace hone
