#include "compiler/cpu/lower/prefetch.h"

#include <algorithm>

#include "base/integers.h"

namespace hone {
namespace {

// Enough to cover the latency of memory.
constexpr int64_t kBytesAhead = 4096;
constexpr int64_t kMostInPass = 512;  // elements

}  // namespace

Prefetch Prefetch::PlanForCache(const Nest& nest, TensorId id, const StageSchedule& schedule,
                                const Region& region) {
  const StageFacts& facts = nest.facts[id];
  const StageFacts::Access& cache = *facts.StreamedCache(schedule);
  const auto [keys, steps_by_blocks] = facts.KeyAxis(cache);
  const auto size = [&](int axis) {
    return std::min(region[axis].size.range().max, facts.extents[axis]);
  };
  Prefetch prefetch;
  prefetch.load_ = Load(cache.tensor, nest.graph.tensors[cache.tensor].type, cache.indices);
  prefetch.block_axis_ = steps_by_blocks ? keys : -1;
  prefetch.widths_ = facts.Widths(schedule);
  prefetch.panel_ = cache.strides[keys] * (steps_by_blocks ? 1 : size(keys));
  std::vector<int> order = facts.LoopOrder(schedule.vector_axis, schedule.vector_outer);
  for (int axis = facts.rank; axis < facts.axis_count(); ++axis) order.push_back(axis);
  int64_t passes = 1;
  for (const int axis : order) {
    if (axis == prefetch.block_axis_) continue;
    prefetch.passing_axes_.push_back(axis);
    passes *= CeilDiv(size(axis), prefetch.widths_[axis]);
  }
  prefetch.stride_ = prefetch.share_ = std::min(CeilDiv(prefetch.panel_, passes), kMostInPass);
  return prefetch;
}

std::optional<Prefetch> Prefetch::PlanForWeights(const Nest& nest, TensorId id,
                                                 const StageSchedule& schedule,
                                                 const Region& region, LoopBuilder& builder) {
  const StageFacts& facts = nest.facts[id];
  const int vector_axis = schedule.vector_axis;
  const std::optional<int> side = facts.PackableOperand(vector_axis);
  if (!side || !facts.SweepsPanels(schedule)) return std::nullopt;
  const Contraction::Operand& operand = facts.contraction->operands[*side];
  const std::vector<Expr> loads = LoadsIn(operand.value);
  if (loads.empty() || !nest.graph.notes[loads.front()->tensor].padded) return std::nullopt;
  Prefetch prefetch;
  prefetch.load_ = loads.front();
  prefetch.block_axis_ = vector_axis;
  const std::vector<int64_t>& widths = prefetch.widths_ = facts.Widths(schedule);
  // A byte may hold several terms.
  const int64_t packed = nest.graph.tensors[loads.front()->tensor].elements();
  int64_t terms = RoundUp(facts.extents[vector_axis], widths[vector_axis]);
  for (int axis = 0; axis < facts.axis_count(); ++axis) {
    if (axis != vector_axis && Has(operand.axes, axis)) terms *= facts.extents[axis];
  }
  const int64_t in_element = std::max<int64_t>(1, (terms + packed / 2) / packed);
  prefetch.panel_ = widths[vector_axis] * facts.inner_points() / in_element;
  // Small panels go by before the next one could come.
  prefetch.panel_ =
      RoundUp(kBytesAhead / ByteSize(loads.front().type()), std::max<int64_t>(prefetch.panel_, 1));
  Index passes = 1;
  int64_t passes_at_point = 1;
  int64_t elements = widths[vector_axis];
  for (int axis = 0; axis < facts.axis_count(); ++axis) {
    const bool inner = axis >= facts.rank;
    if (!inner && Has(operand.axes, axis)) continue;
    int64_t size = region[axis].size.range().max;
    if (!region[axis].size.is_constant()) {
      size = std::min(size, inner ? facts.extents[axis] : facts.TileSizes(schedule)[axis]);
    }
    if (inner) elements *= size;
    prefetch.passing_axes_.push_back(axis);
    passes = passes * CeilDiv(region[axis].size, widths[axis]);
    passes_at_point *= CeilDiv(size, widths[axis]);
  }
  elements = CeilDiv(elements, in_element);
  prefetch.stride_ = builder.Let((elements - 1) / Max(passes, 1) + 1);
  prefetch.share_ = CeilDiv(elements, passes_at_point);
  return prefetch;
}

Prefetch Prefetch::PlanForRows(const StageFacts& facts, const StageSchedule& schedule, Expr load,
                               int64_t row_length) {
  Prefetch prefetch;
  prefetch.load_ = std::move(load);
  prefetch.widths_ = facts.Widths(schedule);
  prefetch.passing_axes_ = {facts.rank - 1, facts.rank};
  prefetch.panel_ = prefetch.widths_[facts.rank - 2] * row_length;
  int64_t passes = 1;
  for (const int axis : prefetch.passing_axes_)
    passes *= CeilDiv(facts.extents[axis], prefetch.widths_[axis]);
  prefetch.stride_ = prefetch.share_ = std::min(CeilDiv(prefetch.panel_, passes), kMostInPass);
  return prefetch;
}

std::vector<Prefetch> Prefetch::Plan(const Nest& nest, TensorId id, const StageSchedule& schedule,
                                     const Region& region, const std::vector<Storage>& storage,
                                     LoopBuilder& builder) {
  const StageFacts& facts = nest.facts[id];
  if (facts.StreamedCache(schedule) != nullptr) return {PlanForCache(nest, id, schedule, region)};
  std::vector<Prefetch> all;
  if (auto weights = PlanForWeights(nest, id, schedule, region, builder))
    all.push_back(*std::move(weights));
  if (!facts.SweepsRows(schedule)) return all;
  const auto add = [&](TensorId tensor, Indices subscripts, int64_t row_length) {
    if (!storage[tensor].is_dense) return;  // It is a tile or a small intermediate.
    all.push_back(PlanForRows(facts, schedule,
                              Load(tensor, nest.graph.tensors[tensor].type, std::move(subscripts)),
                              row_length));
  };
  add(id, AxesOf(nest.graph.tensors[id].shape), facts.extents[facts.rank - 1]);
  for (const StageFacts::Access& access : facts.accesses) {
    if (facts.ReadsWholeRows(access))
      add(access.tensor, access.indices, access.strides[facts.rank - 2]);
  }
  return all;
}

void Prefetch::Emit(Element element, const Region& region, const Indices& cells,
                    const std::vector<Storage>& storage, LoopBuilder& builder) const {
  Index pass = 0;
  for (const int axis : passing_axes_) {
    const auto& [origin, size] = region[axis];
    element.variables[axis] = origin;
    pass = pass * CeilDiv(size, widths_[axis]) + cells[axis] - origin / widths_[axis];
  }
  if (block_axis_ >= 0) element.variables[block_axis_] = cells[block_axis_] * widths_[block_axis_];
  Indices subscripts;
  for (const Index& index : load_->indices) {
    subscripts.push_back(index.Substitute(element.variables));
  }
  const Index start = storage[load_->tensor].Address(subscripts) + panel_ + pass * stride_;
  for (int64_t at = 0; at < share_; at += kCacheLineBytes / ByteSize(load_.type())) {
    builder.Effect({.action = Action::kPrefetch,
                    .type = load_.type(),
                    .slot = load_->tensor,
                    .index = start + at});
  }
}

}  // namespace hone
