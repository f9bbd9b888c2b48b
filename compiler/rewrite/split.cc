#include "compiler/rewrite/split.h"

#include <algorithm>

#include "base/integers.h"

namespace hone {
namespace {

constexpr int64_t kParts = 64;  // at the subgraph's point, and at most
constexpr int64_t kLeastTerms = 512;
constexpr int64_t kLeastKeys = 128;
constexpr int64_t kLeastInPart = 32;
constexpr int64_t kMostResults = 4096;

int64_t PointsOf(const StageGraph& graph, const Shape& shape) {
  int64_t points = 1;
  for (const Index& extent : shape) points *= graph.AtPoint(extent);
  return points;
}

// Of the first inner axis. A divisor needs no guard.
int64_t LengthOfPart(const Index& extent, int64_t wanted) {
  for (int64_t length = wanted; extent.is_constant() && length < 2 * wanted; ++length) {
    if (extent.value() % length == 0) return length;
  }
  return wanted < kLeastInPart ? wanted : RoundUp(wanted, kLeastInPart);
}

}  // namespace

bool SplitReduction(StageGraph& graph, TensorId id) {
  const Tensor stage = graph.tensors[id];
  if (stage.kind != TensorKind::kReduce) return false;
  // Of attention over a cache, only the sum of the values is worth it.
  const bool has_cache = std::ranges::any_of(graph.notes, &StageNote::is_cache);
  const int64_t terms = PointsOf(graph, stage.inner_shape);
  if (stage.is_contraction() != has_cache || terms < (has_cache ? kLeastKeys : kLeastTerms) ||
      PointsOf(graph, stage.shape) > (has_cache ? kMostResults * kParts : kMostResults) ||
      (has_cache && id != graph.order.back())) {
    return false;
  }
  const Index& extent = stage.inner_shape[0];
  const int64_t parts = std::min(kParts, terms / kLeastInPart);
  const int64_t length =
      LengthOfPart(extent, has_cache ? kLeastInPart : CeilDiv(graph.AtPoint(extent), parts));
  if (length >= graph.AtPoint(extent)) return false;

  const DType type = stage.term.type();
  Tensor partial = stage;
  partial.type = type;
  partial.value = Accumulator(type);
  partial.shape.insert(partial.shape.begin(), CeilDiv(extent, length));
  partial.inner_shape[0] = length;
  const Indices axes = AxesOf(partial.IterationShape());
  Indices old_axes(axes.begin() + 1, axes.end());
  Index& position = old_axes[stage.rank()];
  position = axes[0] * length + position;
  const auto guarded = [&](const Expr& expr) {
    return Guard({extent - 1 - position}, Substitute(expr, old_axes),
                 Constant(IdentityOf(stage.reducer, type)));
  };
  partial.term = stage.is_contraction()
                     ? guarded(stage.term->operands[0]) * guarded(stage.term->operands[1])
                     : guarded(stage.term);

  const Shape count = {partial.shape[0]};
  const TensorId totals = graph.AddBefore(id, std::move(partial));
  Indices subscripts = AxesOf(stage.shape);
  subscripts.insert(subscripts.begin(), AxesOf(count, stage.rank())[0]);
  graph.tensors[id].inner_shape = count;
  graph.tensors[id].term = Load(totals, type, subscripts);
  return true;
}

}  // namespace hone
