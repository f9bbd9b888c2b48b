#include "compiler/cpu/schedule/stage_facts.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/integers.h"

namespace hone {
namespace {

void AddWork(std::vector<StageFacts::Work>& works, AxisSet axes, double operations) {
  if (operations == 0) return;
  for (StageFacts::Work& work : works) {
    if (work.axes == axes) {
      work.operations += operations;
      return;
    }
  }
  works.push_back({axes, operations});
}

// Makes `access` cover the other too, if their subscripts differ by constants.
bool Absorb(StageFacts::Access& access, const StageFacts::Access& other) {
  if (access.tensor != other.tensor || access.in_term != other.in_term ||
      access.operand != other.operand || access.strides != other.strides) {
    return false;
  }
  for (size_t axis = 0; axis < access.indices.size(); ++axis) {
    if (access.spread[axis] == StageFacts::kIrregular ||
        other.spread[axis] == StageFacts::kIrregular ||
        !(other.indices[axis] - access.indices[axis]).is_constant()) {
      return false;
    }
  }
  for (size_t axis = 0; axis < access.indices.size(); ++axis) {
    const int64_t gap = (other.indices[axis] - access.indices[axis]).value();
    const int64_t below = std::min<int64_t>(gap, 0);
    access.indices[axis] = access.indices[axis] + below;
    access.spread[axis] = std::max(access.spread[axis], gap) - below;
  }
  ++access.count;
  return true;
}

class FactCollector {
 public:
  FactCollector(const StageGraph& graph, StageFacts& facts) : graph_(graph), facts_(facts) {}

  void Collect(const Expr& root, bool in_term, int operand = -1) {
    ForEachNode(root, [&](const Expr& expr) {
      AxisSet axes = expr->op == Op::kAccumulator ? AxisBit(facts_.rank) - 1 : 0;
      for (const Expr& part : expr->operands) axes |= axes_[part->hash];
      const AxisSet loaded = axes;
      for (const Index& index : expr->indices) axes |= AxesIn(index);
      axes_[expr->hash] = axes;
      AddWork(in_term ? facts_.term_work : facts_.value_work, axes,
              InstructionsOf(expr->op, expr.type(), facts_.lanes));
      if (expr->op == Op::kGuard) AddConditions(expr->indices);
      if (expr->op == Op::kLoad) {
        AddAccess(*expr, loaded, {.axes = axes, .in_term = in_term, .operand = operand});
      }
    });
  }

 private:
  void AddConditions(const Indices& conditions) {
    Indices& known = facts_.conditions;
    for (const Index& condition : conditions) {
      if (std::find(known.begin(), known.end(), condition) == known.end()) {
        known.push_back(condition);
      }
    }
  }

  void AddAccess(const ExprNode& load, AxisSet gather_axes, StageFacts::Access access) {
    access.tensor = load.tensor;
    access.indices = load.indices;
    access.is_cache = graph_.notes[load.tensor].is_cache;
    access.slides_irregularly = SlidesIrregularly(load.indices, facts_.rank);
    access.spread.resize(load.indices.size());
    for (const int axis : load.gathered_axes) access.spread[axis] = StageFacts::kIrregular;
    const Index address =
        Flatten(load.indices, graph_.tensors[load.tensor].shape).BindSizes(graph_.point);
    for (int axis = 0; axis < facts_.axis_count(); ++axis) {
      const bool regular = address.IsLinearIn(axis) && !Has(gather_axes, axis);
      access.strides.push_back(regular ? address.FactorOf(axis) : StageFacts::kIrregular);
    }
    for (StageFacts::Access& known : facts_.accesses) {
      if (Absorb(known, access)) return;
    }
    facts_.accesses.push_back(std::move(access));
  }

  const StageGraph& graph_;
  StageFacts& facts_;
  std::unordered_map<uint64_t, AxisSet> axes_;  // by node
};

}  // namespace

bool StageFacts::RowsRepeat(const StageSchedule& schedule) const {
  const AxisSet batch = BatchAxes(schedule.vector_axis);
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_row = axis != schedule.vector_axis && !Has(batch, axis);
    if (is_row && extents[axis] > schedule.registers[axis]) return true;
  }
  return false;
}

int64_t StageFacts::inner_points() const {
  return std::accumulate(extents.begin() + rank, extents.end(), int64_t{1}, std::multiplies());
}

std::optional<int> StageFacts::PackableOperand(int vector_axis) const {
  if (!contraction) return std::nullopt;
  const auto varies = [&](int side) { return Has(contraction->operands[side].axes, vector_axis); };
  for (const int side : {1, 0}) {
    if (varies(side) && contraction->operands[side].is_constant) return side;
  }
  if (vector_axis >= rank || varies(0) == varies(1)) return std::nullopt;
  return varies(0) ? 0 : 1;
}

bool StageFacts::CanPackWeights(int vector_axis) const {
  const std::optional<int> side = PackableOperand(vector_axis);
  return side && contraction->operands[*side].is_constant;
}

std::optional<int> StageFacts::PackedOperand(const StageSchedule& schedule) const {
  return schedule.packing == Packing::kNone ? std::nullopt : PackableOperand(schedule.vector_axis);
}

const StageFacts::Access* StageFacts::StreamedCache(const StageSchedule& schedule) const {
  if (schedule.packing != Packing::kNone) return nullptr;
  const auto found = std::ranges::find_if(accesses, [&](const Access& access) {
    return access.is_cache && access.operand >= 0 &&
           std::ranges::count(access.strides, kIrregular) == 0;
  });
  return found == accesses.end() ? nullptr : &*found;
}

std::pair<int, bool> StageFacts::KeyAxis(const Access& cache) const {
  const auto reach = [&](int axis) { return (extents[axis] - 1) * cache.strides[axis]; };
  int keys = 0;
  for (int axis = 0; axis < axis_count(); ++axis) {
    if (reach(axis) > reach(keys)) keys = axis;
  }
  const int last = axis_count() - 1;
  return {keys, keys < rank && cache.strides[last] > 1 &&
                    cache.strides[keys] == cache.strides[last] * extents[last]};
}

bool StageFacts::SweepsRows(const StageSchedule& schedule) const {
  const int columns = rank - 1;
  if (rank < 2 || axis_count() != rank + 1 || schedule.vector_axis != columns ||
      !CanPackWeights(columns) || (BatchAxes(columns) & (AxisBit(rank) - 1)) != 0 ||
      schedule.vector_outer || schedule.reduction_block != 0 ||
      (!schedule.tile.empty() && schedule.tile[columns] != 0)) {
    return false;
  }
  return RowsRepeat(schedule) &&
         std::all_of(schedule.registers.begin(), schedule.registers.end() - 2,
                     [](int64_t count) { return count == 1; });
}

bool StageFacts::ReadsWholeRows(const Access& access) const {
  const int along = access.in_term ? rank : rank - 1;
  return Has(access.axes, along) && access.strides[along] == 1 &&
         access.strides[rank - 2] == extents[along] &&
         std::ranges::count(access.spread, kIrregular) == 0;
}

bool StageFacts::SweepsPanels(const StageSchedule& schedule) const {
  const int axis = schedule.vector_axis;
  return axis >= 0 && axis < rank && CanPackWeights(axis) &&
         (schedule.vector_outer || !RowsRepeat(schedule) ||
          extents[axis] <= schedule.registers[axis] * lanes);
}

bool StageFacts::TakesWideDots(int vector_axis) const {
  return contraction && !wide_dots.empty() && vector_axis >= 0 && vector_axis < rank &&
         shape.back().is_constant() && PackableOperand(vector_axis) == contraction->right_side() &&
         !Has(contraction->left().axes, vector_axis) &&
         Has(contraction->left().axes & contraction->right().axes, axis_count() - 1);
}

const DotInstruction* StageFacts::WideDot(const StageSchedule& schedule) const {
  if (schedule.dot.empty()) return nullptr;
  const auto found = std::ranges::find(wide_dots, schedule.dot, &DotInstruction::name);
  return found == wide_dots.end() ? nullptr : &*found;
}

int64_t StageFacts::TermsTogether(const StageSchedule& schedule) const {
  if (!CanPackWeights(schedule.vector_axis) && schedule.dot.empty()) return 1;
  const int bits = contraction ? contraction->right().bits : 0;
  const int in_byte = bits > 0 && bits < 8 ? 8 / bits : 1;
  const DotInstruction* wide = WideDot(schedule);
  return wide == nullptr ? in_byte : std::max(wide->terms(), wide->depth * in_byte);
}

std::vector<int64_t> StageFacts::Widths(const StageSchedule& schedule) const {
  std::vector<int64_t> widths = schedule.registers;
  widths.resize(extents.size(), 1);
  int64_t unroll = schedule.unroll;
  for (int axis = axis_count() - 1; axis >= rank && unroll > 1; --axis) {
    const int64_t points = CeilDiv(extents[axis], axis == schedule.vector_axis ? lanes : 1);
    widths[axis] = std::clamp<int64_t>(points, 1, unroll);
    unroll /= std::max<int64_t>(points, 1);
  }
  if (schedule.vector_axis >= 0) widths[schedule.vector_axis] *= lanes;
  return widths;
}

std::vector<int64_t> StageFacts::TileSizes(const StageSchedule& schedule) const {
  std::vector<int64_t> sizes(extents.begin(), extents.begin() + rank);
  for (size_t axis = 0; axis < schedule.tile.size(); ++axis) {
    if (schedule.tile[axis] == 0) continue;
    const int64_t width = schedule.registers[axis] * (axis == schedule.vector_axis ? lanes : 1);
    sizes[axis] = std::min(sizes[axis], schedule.tile[axis] * width);
  }
  return sizes;
}

AxisSet StageFacts::BatchAxes(int vector_axis) const {
  if (!contraction) return 0;
  const AxisSet left = contraction->left().axes;
  const AxisSet right = contraction->right().axes;
  if (Has(left, vector_axis) == Has(right, vector_axis)) return contraction->batch;
  return (Has(left, vector_axis) ? left : right) & ~AxisBit(vector_axis);
}

std::vector<int> StageFacts::LoopOrder(int vector_axis, bool vector_outer) const {
  const AxisSet batch = BatchAxes(vector_axis);
  const auto level = [&](int axis) {
    if (axis == vector_axis) return vector_outer ? 1 : 3;
    return Has(batch, axis) ? 0 : 2;
  };
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return std::pair{level(a), a} < std::pair{level(b), b}; });
  return order;
}

StageFacts FactsOf(const StageGraph& graph, TensorId id, const Target& target) {
  const Tensor& stage = graph.tensors[id];
  StageFacts facts{.shape = stage.IterationShape(),
                   .rank = stage.rank(),
                   .contraction = graph.ContractionOf(id)};
  for (const Index& extent : facts.shape) facts.extents.push_back(graph.AtPoint(extent));
  facts.lanes =
      target.vector_bytes / std::max(4, ByteSize(stage.term ? stage.term.type() : stage.type));
  FactCollector collector(graph, facts);
  double accumulating = stage.reducer == Reducer::kMin || stage.reducer == Reducer::kMax ? 2 : 1;
  if (const std::optional<Contraction>& product = facts.contraction) {
    for (const int side : {0, 1}) {
      const size_t first = facts.accesses.size();
      collector.Collect(product->operands[side].value, true, side);
      for (size_t i = first + 1; i < facts.accesses.size(); ++i) {
        facts.accesses[i].is_extra_weight = product->operands[side].is_constant;
      }
    }
    facts.dot = PlainDot(target.dots, product->accumulator);
    facts.wide_dots = WideDots(target.dots, *product, graph.headroom);
    // The instructions for bfloat16 flush subnormals, and padding might make an infinity NaN.
    std::erase_if(facts.wide_dots, [&](const DotInstruction& dot) {
      return IsFloat(product->accumulator) &&
             (!graph.may_flush_subnormals || facts.extents.back() % dot.depth != 0);
    });
    accumulating = facts.dot->cost;
  } else if (stage.term) {
    collector.Collect(stage.term, true);
    if (const DType type = stage.term.type();
        stage.reducer == Reducer::kSum && stage.term->op == Op::kMul) {
      facts.dot = PlainDot(target.dots, type);
    }
  }
  if (stage.term) AddWork(facts.term_work, AxisBit(facts.axis_count()) - 1, accumulating);
  collector.Collect(stage.position, true);
  collector.Collect(stage.value, false);
  if (const StageNote& note = graph.notes[id]; note.operations > 0) {
    facts.value_work = {{AxisBit(facts.rank) - 1, note.operations}};
    // Each vector of such a tile is contiguous, however the subscripts divide its axis.
    for (StageFacts::Access& access : facts.accesses) {
      if (note.columns > 0 && access.tensor > id && !graph.IsConstant(access.tensor)) {
        access.strides.back() = 1;
      }
    }
  }
  return facts;
}

}  // namespace hone
