#include "compiler/passes/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/contraction.h"
#include "compiler/ir/op_info.h"
#include "compiler/passes/learned_weights.h"
#include "compiler/passes/magnitudes.h"

namespace hone {
namespace {

constexpr double kFlushed = 0x1p-125;  // the most that flushing takes away
constexpr double kRounding = 0x1p-24;
// The absolute error that an output or a learned layer's input may have: about 1e-29.
constexpr double kNegligible = 0x1p-96;
// How large data are taken to be where they multiply other data, or the tail of an exponential.
constexpr double kLargeData = 0x1p64;
// Weights below this make subnormal terms out of ordinary data.
constexpr double kTinyWeights = 0x1p-20;
// From here up, a logarithm, a root or a quotient does not magnify an error much.
constexpr double kWellConditioned = 0.25;
// A sum of more squares than this is a normalisation's variance, and not a pool.
constexpr int64_t kMaxWindow = 169;
constexpr int kMaxRounds = 3;

// What the readers of a value ask of it.
struct Demand {
  double tolerance = INFINITY;  // an absolute error that they cannot tell from rounding
  bool is_exact = false;        // they depend on exact or tiny values

  void Include(const Demand& other) {
    tolerance = std::min(tolerance, other.tolerance);
    is_exact = is_exact || other.is_exact;
  }
};

bool IsComparison(Op op) { return InfoOf(op).op_class == OpClass::kComparison; }

bool IsZero(const Expr& expr) {
  return expr->op == Op::kConstant && expr->constant.AsDouble() == 0;
}

// Whether both sides of a selection agree where its comparison flips, as in a leaky ReLU.
bool IsContinuous(const ExprNode& select) {
  const Expr& condition = select.operands[0];
  if (!IsComparison(condition->op)) return false;
  const bool limit_is_first = condition->operands[0]->op == Op::kConstant;
  const Expr& limit = condition->operands[limit_is_first ? 0 : 1];
  const Expr& variable = condition->operands[limit_is_first ? 1 : 0];
  const auto at_limit = [&](const Expr& side) {
    return Rewrite(side, [&](const Expr& expr) {
      const bool vanishes = expr->op == Op::kMul && std::ranges::any_of(expr->operands, IsZero);
      return expr == variable ? limit : vanishes ? Constant(expr.type(), 0) : expr;
    });
  };
  const Expr yes = at_limit(select.operands[1]);
  const Expr no = at_limit(select.operands[2]);
  return yes == no || (IsZero(yes) && IsZero(no));
}

bool IsVariance(const Tensor& stage) {
  return stage.reducer == Reducer::kSum && stage.term->op == Op::kMul &&
         stage.term->operands[0] == stage.term->operands[1] &&
         MostElements(stage.inner_shape) > kMaxWindow;
}

class Analysis {
 public:
  explicit Analysis(const Graph& graph)
      : graph_(graph), magnitudes_(graph), demands_(graph.size()), strictness_(graph.size()) {}

  std::vector<Strictness> Run() {
    for (const Port& output : graph_.outputs) demands_[output.tensor].tolerance = kNegligible;
    for (const State& state : graph_.states) demands_[state.input.tensor].tolerance = kNegligible;
    std::vector<std::vector<TensorId>> stages(graph_.blocks.size());
    for (TensorId id = graph_.size() - 1; id >= 0; --id) {
      if (graph_[id].is_stage()) stages[graph_[id].block].push_back(id);
    }
    // A loop's readers of a variable come before its store, so their demands take another round.
    for (int round = 0; round == 0 || PassToSources(round >= kMaxRounds); ++round) {
      for (auto block = static_cast<BlockId>(stages.size()) - 1; block >= 0; --block) {
        for (const Block::Store& store : graph_.blocks[block].stores) {
          demands_[store.source.tensor].Include(demands_[store.variable]);
        }
        for (const TensorId id : stages[block]) VisitStage(id);
      }
    }
    return std::move(strictness_);
  }

 private:
  // Says whether any variable asks more than its source has heard of. A demand that keeps growing,
  // as a loop magnifies errors, ends as the strictest.
  bool PassToSources(bool is_unsettled) {
    bool grew = false;
    for (const Block& block : graph_.blocks) {
      for (const Block::Store& store : block.stores) {
        Demand& demand = demands_[store.source.tensor];
        const Demand before = demand;
        demand.Include(demands_[store.variable]);
        if (demand.tolerance == before.tolerance && demand.is_exact == before.is_exact) continue;
        if (is_unsettled) demand.tolerance = 0;
        grew = true;
      }
    }
    return grew;
  }

  void VisitStage(TensorId id) {
    const Tensor& stage = graph_[id];
    Strictness& strictness = strictness_[id];
    const std::optional<double> least = LeastOfSoftmaxSum(graph_, stage);
    Demand of_total = least ? Demand{*least * kRounding, demands_[id].is_exact}
                            : Propagate(magnitudes_.ValueOf(stage), demands_[id], strictness);
    if (stage.kind == TensorKind::kScatter) {
      Propagate(stage.position, {}, strictness);
      Propagate(stage.term, demands_[id], strictness);
    }
    if (stage.kind != TensorKind::kReduce) return;
    const std::optional<Contraction> product = ContractionOf(stage, graph_.tensors);
    const bool is_learned = product && IsLearnedLayer(*product);
    strictness.forbids_mixing = !is_learned || of_total.is_exact;
    if (is_learned) {
      // Mild magnifications must not add up over a deep network.
      if (of_total.tolerance >= kFlushed)
        of_total.tolerance = std::max(of_total.tolerance, kNegligible);
      of_total.is_exact = false;
    } else if (product && product->weight) {
      strictness.keeps_subnormals |= magnitudes_.Of(product->right().value).scale < kTinyWeights;
    } else if (product && AreUnbounded(*stage.term)) {
      of_total.tolerance /= kLargeData;
    }
    if (IsVariance(stage)) of_total.is_exact = false;
    Propagate(stage.term, of_total, strictness);
  }

  bool AreUnbounded(const ExprNode& factors) {
    return std::ranges::none_of(
        factors.operands, [&](const Expr& factor) { return magnitudes_.Of(factor).is_bounded; });
  }

  bool IsLearnedLayer(const Contraction& product) {
    const auto is_learned = [&](const Expr& load) {
      const auto [entry, is_new] = is_learned_.try_emplace(load->tensor);
      if (is_new) entry->second = LooksLearned(graph_[load->tensor]);
      return entry->second;
    };
    if (!product.weight) return false;
    const std::vector<Expr> loads = LoadsIn(product.right().value);
    return !loads.empty() && std::ranges::all_of(loads, is_learned);
  }

  // Passes a demand down to the tensors that the expression loads. Returns that of its accumulator.
  Demand Propagate(const Expr& root, const Demand& of_root, Strictness& strictness) {
    std::vector<Expr> nodes;
    ForEachNode(root, [&](const Expr& expr) { nodes.push_back(expr); });
    absl::flat_hash_map<uint64_t, Demand> demands = {{root->hash, of_root}};
    Demand of_total;
    for (const Expr& expr : std::views::reverse(nodes)) {
      if (!demands.contains(expr->hash) || IsZero(expr)) continue;
      Demand demand = demands[expr->hash];
      demand.tolerance = std::max(demand.tolerance, RoundingOf(expr));
      strictness.keeps_subnormals |= IsFloat(expr.type()) && demand.tolerance < kFlushed;
      // Any scale near the right one would do as well.
      if (expr->op == Op::kLoad && !graph_[expr->tensor].is_parameter) {
        demands_[expr->tensor].Include(demand);
      }
      if (expr->op == Op::kQuantize)
        continue;  // its steps are far coarser than any shortcut's error
      if (expr->op == Op::kAccumulator) of_total = demand;
      const size_t first = expr->op == Op::kSelect && IsContinuous(*expr) ? 1 : 0;
      for (size_t i = first; i < expr->operands.size(); ++i) {
        const Expr& operand = expr->operands[i];
        demands[operand->hash].Include(IsFloat(operand.type()) ? OfOperand(*expr, i, demand)
                                                               : Demand{});
      }
    }
    return of_total;
  }

  // The least absolute error that rounding may give a value.
  double RoundingOf(const Expr& expr) {
    double least = magnitudes_.Of(expr).least;
    if (expr->op == Op::kAdd || expr->op == Op::kSub) {
      for (const Expr& term : expr->operands) least = std::max(least, magnitudes_.Of(term).least);
    }
    return least * kRounding;
  }

  Demand OfOperand(const ExprNode& node, size_t i, const Demand& demand) {
    const Expr& operand = node.operands[i];
    const Expr& other = node.operands[node.operands.size() - 1 - i];
    // A softmax's sum may be scaled down, but never nears zero.
    const bool is_well_conditioned =
        magnitudes_.Of(operand).least >= kWellConditioned ||
        (operand->op == Op::kLoad && LeastOfSoftmaxSum(graph_, graph_[operand->tensor]));
    const Demand singular{0, demand.is_exact || !is_well_conditioned};
    const auto times = [&](double factor) {
      return Demand{factor == 0 || demand.tolerance == 0 ? 0 : demand.tolerance * factor,
                    demand.is_exact};
    };
    if (IsComparison(node.op)) {
      const double least = magnitudes_.Of(other).least;
      const bool tests_for_finite = operand == other || std::isinf(least);
      return tests_for_finite ? Demand{} : Demand{least * kRounding, true};
    }
    switch (node.op) {
      case Op::kMul:
        if (operand->op == Op::kExp && AreUnbounded(node)) return times(1 / kLargeData);
        return times(1 / magnitudes_.Of(other).scale);
      case Op::kDiv:
        return i == 0 ? times(magnitudes_.Of(other).least) : singular;
      case Op::kLog:
      case Op::kSqrt:
      case Op::kPow:
        return singular;
      case Op::kExp:
        return {kRounding, demand.is_exact};
      case Op::kCast:
        if (IsFloat(node.type)) return demand;
        return {node.type == DType::kBool ? 0 : kRounding, true};
      case Op::kRoundEven:
        return {kRounding, true};
      case Op::kFloor:
      case Op::kCeil:
      case Op::kRem:
      case Op::kBitcast:
        return {0, true};
      case Op::kAsin:
      case Op::kAcos:
      case Op::kAcosh:
      case Op::kAtanh:
        return {demand.tolerance, true};
      default:
        return demand;
    }
  }

  const Graph& graph_;
  Magnitudes magnitudes_;
  std::vector<Demand> demands_;  // by tensor
  std::vector<Strictness> strictness_;
  absl::flat_hash_map<TensorId, bool> is_learned_;
};

}  // namespace

std::vector<Strictness> StrictnessOf(const Graph& graph) { return Analysis(graph).Run(); }

}  // namespace hone
