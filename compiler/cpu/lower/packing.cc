#include "compiler/cpu/lower/packing.h"

#include <algorithm>
#include <map>

#include "base/integers.h"

namespace hone {
namespace {

Expr Like(const Expr& x, double value) { return Constant(x.type(), value); }

struct Packed {
  Tensor copy;
  Indices subscripts;  // where the reader finds an element in it
};

// [other axes..., panel, inner axes..., column in the panel, term of a dot instruction], with zeros
// after the last column and term. A byte holds the codes of `in_byte` instructions.
Packed Pack(const Expr& operand, const StageFacts& facts, const StageSchedule& schedule,
            int in_byte = 1) {
  const int vector_axis = schedule.vector_axis;
  const bool in_panels = vector_axis < facts.rank;
  const int64_t width = facts.Widths(schedule)[vector_axis];
  const DotInstruction* wide = facts.WideDot(schedule);
  const int depth = wide != nullptr ? wide->depth : 1;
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
    const int64_t group = is_column ? width : axis == last ? depth * in_byte : 1;
    source[axis] = add_axis(CeilDiv(facts.shape[axis], group), axes[axis] / group) * group;
  }
  if (in_panels) {
    source[vector_axis] = source[vector_axis] + add_axis(width, axes[vector_axis] % width);
  }
  if (depth > 1 && UsesVariable(operand, last)) {
    source[last] = source[last] + add_axis(depth, axes[last] % depth);
  }
  const auto element = [&] {
    const Indices inside = {facts.shape[vector_axis] - 1 - source[vector_axis],
                            facts.shape[last] - 1 - source[last]};
    return Guard(inside, Substitute(operand, source), Constant(operand.type(), 0));
  };
  if (in_byte == 1) return {MapTensor(shape, element()), subscripts};
  const int bits = 8 / in_byte;
  Expr byte = Constant(DType::kUint8, 0);
  for (int part = 0; part < in_byte; ++part, source[last] = source[last] + depth) {
    const Expr code =
        Apply(Op::kAnd, {Cast(element(), DType::kUint8), Like(byte, (1 << bits) - 1)});
    byte = byte + code * Like(byte, 1 << part * bits);
  }
  return {MapTensor(shape, byte), subscripts};
}

// Packs the parts of a constant operand. Only what is stored moves: the kernel decodes it.
class WeightPacker {
 public:
  WeightPacker(StageGraph& graph, const StageFacts& facts, const StageSchedule& schedule,
               const Contraction::Operand& operand)
      : graph_(graph), facts_(facts), schedule_(schedule), operand_(operand) {}

  Expr Run() {
    const DotInstruction* wide = facts_.WideDot(schedule_);
    // Padding must be zero as the instruction sees it, and not only as it is stored.
    if (wide != nullptr && (operand_.bits >= 8 || facts_.extents.back() % wide->depth != 0)) {
      return Cast(Whole(operand_.stored), operand_.value.type());
    }
    return operand_.bits == 0 || operand_.bits >= 32 ? Whole(operand_.value) : Part(operand_.value);
  }

 private:
  Expr Whole(const Expr& expr, int in_byte = 1) {
    Packed packed = Pack(expr, facts_, schedule_, in_byte);
    const DType type = packed.copy.type;
    const StageNote note{.padded = schedule_.vector_axis < facts_.rank};
    return Load(graph_.AddPrepared(std::move(packed.copy), note), type, packed.subscripts);
  }

  Expr Codes(const Expr& expr) {
    const int bits = BitWidth(expr.type());
    const int last = facts_.axis_count() - 1;
    if (bits >= 8 || schedule_.vector_axis >= facts_.rank || !UsesVariable(expr, last)) {
      return Whole(expr);
    }
    const DotInstruction* wide = facts_.WideDot(schedule_);
    const Index part =
        AxesOf(facts_.shape)[last] / (wide != nullptr ? wide->depth : 1) % (8 / bits);
    const Expr byte = Whole(expr, 8 / bits);
    const Expr moved = Apply(Op::kShiftRight, {byte, Cast(IndexValue(part * bits), byte.type())});
    return Cast(Apply(Op::kAnd, {moved, Like(byte, (1 << bits) - 1)}), expr.type());
  }

  Expr Part(const Expr& expr) {
    if (!UsesVariable(expr, schedule_.vector_axis) || LoadsIn(expr).empty()) return expr;
    const bool is_leaf = !expr->indices.empty();
    if (StorageBits(expr, operand_.axes) == operand_.bits) {
      const bool is_code = expr.type() != DType::kBool && BitWidth(expr.type()) <= operand_.bits;
      if (is_leaf || is_code) return Codes(expr);
    } else if (expr->op != Op::kCast ||
               ByteSize(expr->operands[0].type()) >= ByteSize(expr.type())) {
      // A scale or a zero point. One for blocks that do not divide the depth would be repeated.
      return AxesIn(expr) == operand_.axes ? expr : Whole(expr);
    }
    ExprNode node = *expr;
    for (Expr& operand : node.operands) {
      const auto [part, is_new] = parts_.try_emplace(operand->hash);
      if (is_new) part->second = Part(operand);
      operand = part->second;
    }
    return Rebuild(std::move(node));
  }

  StageGraph& graph_;
  const StageFacts& facts_;
  const StageSchedule& schedule_;
  const Contraction::Operand& operand_;
  std::map<uint64_t, Expr> parts_;  // by the hash of what they stand for
};

// For each chain of instructions and panel, whether some bytes would overflow a sum of 16 bits.
Expr MayOverflow(StageGraph& graph, const Expr& weights, const StageFacts& facts,
                 const StageSchedule& schedule) {
  constexpr int kLargestSum = 128;
  const int chain = facts.WideDot(schedule)->chain;
  auto [copy, subscripts] = Pack(weights, facts, schedule);
  const int steps = copy.rank() - 3;
  const Index step_count = copy.shape[steps];
  Shape shape(copy.shape.begin(), copy.shape.begin() + steps);
  shape.insert(shape.end(), {CeilDiv(step_count, chain), copy.shape[steps + 1] * 2});
  const TensorId packed = graph.AddPrepared(std::move(copy));

  const Indices axes = AxesOf(shape);
  const Expr zero = Constant(DType::kInt32, 0);
  Expr positive = zero;
  Expr negative = zero;
  for (int term = 0; term < 2 * chain; ++term) {
    Indices at = axes;
    at[steps] = axes[steps] * chain + term / 2;
    at.back() = axes.back() / 2;
    at.push_back(axes.back() % 2 * 2 + term % 2);
    const Expr weight = Guard({step_count - 1 - at[steps]},
                              Cast(Load(packed, DType::kInt8, at), DType::kInt32), zero);
    positive = positive + Apply(Op::kMax, {weight, zero});
    negative = negative + Apply(Op::kMin, {weight, zero});
  }
  const Expr largest = Accumulator(DType::kInt32);
  const TensorId flags = graph.AddPrepared(
      {.kind = TensorKind::kReduce,
       .type = DType::kInt8,
       .shape = {shape.begin(), shape.end() - 1},
       .value = -Cast(Apply(Op::kLess, {Like(zero, kLargestSum), largest}), DType::kInt8),
       .inner_shape = {shape.back()},
       .reducer = Reducer::kMax,
       .term = Apply(Op::kMax, {positive, -negative})});
  subscripts.resize(steps + 1);
  subscripts[steps] = subscripts[steps] / chain;
  return Load(flags, DType::kInt8, subscripts);
}

// What a sum lacks once its unsigned activations are flipped to signed ones.
Expr FlippingLoss(StageGraph& graph, const Tensor& stage, const Contraction::Operand& weights) {
  Tensor sums = stage;
  Indices subscripts = AxesOf(stage.shape);
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (Has(weights.axes, axis)) continue;
    sums.shape[axis] = 1;
    subscripts[axis] = 0;
  }
  sums.type = DType::kInt32;
  sums.term = weights.value;
  sums.value = Accumulator(DType::kInt32) * Constant(DType::kInt32, 128);
  return Load(graph.AddPrepared(std::move(sums)), DType::kInt32, subscripts);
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
    const StageFacts facts = nest.facts[id];
    const std::optional<int> side = facts.PackedOperand(schedule);
    if (!side) continue;
    const Contraction::Operand& operand = facts.contraction->operands[*side];
    const DotInstruction* wide = facts.WideDot(schedule);
    std::vector<Expr> operands = graph.tensors[id].term->operands;
    if (operand.is_constant) {
      operands[*side] = WeightPacker(graph, facts, schedule, operand).Run();
    } else {
      const Expr& source = wide != nullptr ? operand.stored : operand.value;
      Packed packed = Pack(source, facts, schedule);
      const TensorId copy = graph.AddBefore(id, std::move(packed.copy),
                                            {.padded = schedule.vector_axis < facts.rank});
      operands[*side] = Cast(Load(copy, source.type(), packed.subscripts), operand.value.type());
    }
    const Expr& left = facts.contraction->left().stored;
    if (wide != nullptr && wide->expansion == DotExpansion::kSignedBytes &&
        left.type() == DType::kUint8) {
      operands[1 - *side] = Cast(Flipped(left), DType::kInt32);
      const Expr loss = FlippingLoss(graph, graph.tensors[id], operand);
      graph.tensors[id].value =
          ReplaceAccumulator(graph.tensors[id].value, Accumulator(DType::kInt32) + loss);
    }
    graph.tensors[id].term = operands[0] * operands[1];
    nest.facts[id] = FactsOf(graph, id, target);
    nest.facts[id].wide_dots = facts.wide_dots;
    if (wide != nullptr && wide->may_overflow()) {
      const Expr flag = MayOverflow(graph, operand.stored, facts, schedule);
      graph.notes[id].may_overflow = flag;
      nest.facts[id].accesses.push_back({.tensor = flag->tensor});
    }
    for (auto added = static_cast<TensorId>(nest.facts.size()); added < graph.tensors.size();
         ++added) {
      nest.facts.push_back(FactsOf(graph, added, target));
      schedules.push_back(graph.notes[added].prepared
                              ? StageSchedule{}
                              : ScheduleOfCopy(nest.facts[added], schedule.packing));
    }
  }
}

}  // namespace hone
