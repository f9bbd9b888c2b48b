#include "compiler/cpu/lower/packing.h"

#include <algorithm>

#include "base/integers.h"

namespace hone {
namespace {

struct Packed {
  Tensor copy;
  Indices subscripts;  // where the reader finds an element in it
};

// [other axes..., panel, inner axes..., place in the panel], with zeros after the last column.
Packed Pack(const Expr& operand, const StageFacts& facts, const StageSchedule& schedule) {
  const int vector_axis = schedule.vector_axis;
  const bool in_panels = vector_axis < facts.rank;
  const int64_t width = facts.Widths(schedule)[vector_axis];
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
    if (axis == vector_axis && in_panels) {
      source[axis] = add_axis(CeilDiv(facts.shape[axis], width), axes[axis] / width) * width;
    } else if (UsesVariable(operand, axis)) {
      source[axis] = add_axis(facts.shape[axis], axes[axis]);
    }
  }
  if (in_panels) {
    source[vector_axis] = source[vector_axis] + add_axis(width, axes[vector_axis] % width);
  }
  const Expr value = Guard({facts.shape[vector_axis] - 1 - source[vector_axis]},
                           Substitute(operand, source), Constant(operand.type(), 0));
  return {MapTensor(shape, value), subscripts};
}

StageSchedule ScheduleOfCopy(const StageFacts& copy, Placement placement) {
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
    if (schedule.packing == Placement::kInline) continue;
    const int operand = nest.facts[id].PackableOperand(schedule.vector_axis);
    const bool constant = nest.facts[id].operand_is_constant[operand];
    std::vector<Expr> operands = graph.tensors[id].term->operands;
    Packed packed = Pack(operands[operand], nest.facts[id], schedule);
    const StageNote note{.padded = schedule.vector_axis < nest.facts[id].rank};
    const TensorId copy = constant ? graph.AddPrepared(std::move(packed.copy), note)
                                   : graph.AddBefore(id, std::move(packed.copy), note);
    operands[operand] = Load(copy, operands[operand].type(), packed.subscripts);
    graph.tensors[id].term = operands[0] * operands[1];

    nest.facts[id] = FactsOf(graph, id, target);
    nest.facts.push_back(FactsOf(graph, copy, target));
    schedules.push_back(constant ? StageSchedule{}
                                 : ScheduleOfCopy(nest.facts[copy], schedule.packing));
  }
}

}  // namespace hone
