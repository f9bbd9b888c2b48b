#include "compiler/cpu/lower/packing.h"

#include <algorithm>

#include "base/integers.h"

namespace hone {
namespace {

struct Packed {
  Tensor copy;
  Indices subscripts;  // where the reader finds an element in it
};

// [other axes..., panel, inner axes..., column in the panel, term of a dot instruction], with zeros
// after the last column and term.
Packed Pack(const Expr& operand, const StageFacts& facts, const StageSchedule& schedule) {
  const int vector_axis = schedule.vector_axis;
  const bool in_panels = vector_axis < facts.rank;
  const int64_t width = facts.Widths(schedule)[vector_axis];
  const int depth = facts.DotDepth(vector_axis);
  const int last = facts.axis_count() - 1;
  const Indices axes = AxesOf(facts.shape);
  Shape shape;
  Indices subscripts;
  Indices source(axes.size());
  const auto add_axis = [&](const Index& extent, const Index& subscript) {
    shape.push_back(extent);
    subscripts.push_back(subscript);
    return AxesOf({extent}, static_cast<int>(shape.size()) - 1)[0];
  };
  std::vector<int> order = facts.LoopOrder(vector_axis, false);
  for (int axis = facts.rank; axis < facts.axis_count(); ++axis) order.push_back(axis);
  for (const int axis : order) {
    const bool is_column = axis == vector_axis && in_panels;
    if (!is_column && !UsesVariable(operand, axis)) continue;
    const int64_t group = is_column ? width : axis == last ? depth : 1;
    source[axis] = add_axis(CeilDiv(facts.shape[axis], group), axes[axis] / group) * group;
  }
  if (in_panels) {
    source[vector_axis] = source[vector_axis] + add_axis(width, axes[vector_axis] % width);
  }
  Indices inside = {facts.shape[vector_axis] - 1 - source[vector_axis]};
  if (depth > 1 && UsesVariable(operand, last)) {
    source[last] = source[last] + add_axis(depth, axes[last] % depth);
    inside.push_back(facts.shape[last] - 1 - source[last]);
  }
  const Expr value = Guard(inside, Substitute(operand, source), Constant(operand.type(), 0));
  return {MapTensor(shape, value), subscripts};
}

StageSchedule ScheduleOfCopy(const StageFacts& copy, Packing packing) {
  const Placement placement = packing == Packing::kWhole ? Placement::kWhole : Placement::kTile;
  const int last = copy.rank - 1;
  StageSchedule schedule{
      .placement = placement, .vector_axis = last, .registers = std::vector<int64_t>(copy.rank, 1)};
  const bool transposes =
      last > 0 && std::any_of(copy.accesses.begin(), copy.accesses.end(), [&](const auto& access) {
        return access.strides[last] != 1 && access.strides[last - 1] == 1;
      });
  if (transposes) {
    schedule.registers[last - 1] = std::min<int64_t>(kTransposedRows, copy.extents[last - 1]);
  } else {
    schedule.registers[last] = std::min<int64_t>(CeilDiv(copy.extents[last], copy.lanes), 8);
  }
  if (placement == Placement::kWhole) {
    schedule.tile.resize(copy.rank);
    schedule.tile[0] = 1;
  }
  return schedule;
}

}  // namespace

void PackOperands(Nest& nest, StageSchedules& schedules, const Target& target) {
  StageGraph& graph = nest.graph;
  for (const TensorId id : std::vector(graph.order)) {
    const StageSchedule schedule = schedules[id];
    const StageFacts& facts = nest.facts[id];
    const std::optional<int> side = facts.PackedOperand(schedule);
    if (!side) continue;
    const auto [value, stored, axes, constant] = facts.contraction->operands[*side];
    const Expr& source = facts.dot->Widens(value.type()) ? stored : value;
    Packed packed = Pack(source, facts, schedule);
    const StageNote note{.padded = schedule.vector_axis < facts.rank};
    const TensorId copy = constant ? graph.AddPrepared(std::move(packed.copy), note)
                                   : graph.AddBefore(id, std::move(packed.copy), note);
    std::vector<Expr> operands = graph.tensors[id].term->operands;
    operands[*side] = Cast(Load(copy, source.type(), packed.subscripts), value.type());
    graph.tensors[id].term = operands[0] * operands[1];

    nest.facts[id] = FactsOf(graph, id, target);
    nest.facts.push_back(FactsOf(graph, copy, target));
    schedules.push_back(constant ? StageSchedule{}
                                 : ScheduleOfCopy(nest.facts[copy], schedule.packing));
  }
}

}  // namespace hone
