#include "compiler/cpu/schedule/stage_facts.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/integers.h"

namespace hone {
namespace {

AxisSet AxesIn(const Index& index) {
  AxisSet axes = 0;
  for (const Index::Term& term : index.terms()) axes |= term.atom->variables;
  return axes;
}

// Vector instructions, roughly.
double CostOf(const ExprNode& node, int lanes) {
  switch (node.op) {
    case Op::kConstant:
    case Op::kLoad:
    case Op::kAccumulator:
    case Op::kGuard:
      return 0;
    case Op::kExp:
    case Op::kTanh:
    case Op::kErf:
      return 16;
    case Op::kDiv:
    case Op::kSqrt:
      return 6;
    case Op::kPow:
    case Op::kRem:
      return 40.0 * lanes;
    default:
      return node.op >= Op::kLog && node.op <= Op::kAtanh ? 30.0 * lanes : 1;
  }
}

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

class Surveyor {
 public:
  Surveyor(const StageGraph& graph, StageFacts& facts) : graph_(graph), facts_(facts) {}

  // Returns the axes that the expression depends on.
  AxisSet Survey(const Expr& root, bool in_term, int operand = -1) {
    AxisSet axes = 0;
    ForEachNode(root, [&](const Expr& expr) {
      axes = expr->op == Op::kAccumulator ? AxisBit(facts_.rank) - 1 : 0;
      for (const Expr& part : expr->operands) axes |= axes_[part->hash];
      const AxisSet loaded = axes;
      for (const Index& index : expr->indices) axes |= AxesIn(index);
      axes_[expr->hash] = axes;
      AddWork(in_term ? facts_.term_work : facts_.value_work, axes, CostOf(*expr, facts_.lanes));
      if (expr->op == Op::kGuard) AddConditions(expr->indices);
      if (expr->op == Op::kLoad) {
        AddAccess(*expr, loaded, {.axes = axes, .in_term = in_term, .operand = operand});
      }
    });
    return axes;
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

int64_t StageFacts::inner_points() const {
  return std::accumulate(extents.begin() + rank, extents.end(), int64_t{1}, std::multiplies());
}

int StageFacts::PackableOperand(int vector_axis) const {
  if (!is_contraction) return -1;
  for (const int operand : {1, 0}) {
    if (Has(operand_axes[operand], vector_axis) && operand_is_constant[operand]) return operand;
  }
  const bool first = Has(operand_axes[0], vector_axis);
  if (vector_axis >= rank || first == Has(operand_axes[1], vector_axis)) return -1;
  return first ? 0 : 1;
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
  const bool first = Has(operand_axes[0], vector_axis);
  if (first == Has(operand_axes[1], vector_axis)) return operand_axes[0] & operand_axes[1];
  return operand_axes[first ? 0 : 1] & ~AxisBit(vector_axis);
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
                   .is_contraction = stage.is_contraction()};
  for (const Index& extent : facts.shape) facts.extents.push_back(graph.AtPoint(extent));
  facts.lanes =
      target.vector_bytes / std::max(4, ByteSize(stage.term ? stage.term.type() : stage.type));
  Surveyor surveyor(graph, facts);
  if (facts.is_contraction) {
    for (const int operand : {0, 1}) {
      const Expr& expr = stage.term->operands[operand];
      facts.operand_is_constant[operand] = graph.ReadsOnlyConstants(expr);
      const size_t first = facts.accesses.size();
      facts.operand_axes[operand] = surveyor.Survey(expr, true, operand);
      for (size_t i = first + 1; i < facts.accesses.size(); ++i) {
        facts.accesses[i].is_extra_weight = facts.operand_is_constant[operand];
      }
    }
  } else {
    surveyor.Survey(stage.term, true);
  }
  if (stage.term) {
    const bool compares = stage.reducer == Reducer::kMin || stage.reducer == Reducer::kMax;
    const bool two_steps = compares || (facts.is_contraction && !target.has_fma);
    AddWork(facts.term_work, AxisBit(facts.axis_count()) - 1, two_steps ? 2 : 1);
  }
  surveyor.Survey(stage.position, true);
  surveyor.Survey(stage.value, false);
  if (const StageNote& note = graph.notes[id]; note.operations > 0) {
    facts.value_work = {{AxisBit(facts.rank) - 1, note.operations}};
  }
  return facts;
}

}  // namespace hone
