#include <algorithm>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// A place in a sequence of this size, from 0 to `last`. A negative one counts from the end.
Index PlaceIn(const Node& node, int input, const Index& size, const Index& last) {
  Sizes& sizes = node.sizes();
  if (node.Has(input)) node.ScalarInput(input, Types::kIntegers);
  const Index given = node.Has(input) ? node.KnownSizes(input, {.guess = 0})[0] : last;
  const std::string problem = Join({"position ", given, " is outside a sequence of ", size});
  sizes.AtLeast(given, -size, problem);
  sizes.AtLeast(last, sizes.Max(given, 0), problem);
  return given + size * sizes.IsPositive(-given);
}

// In a sequence of a known length. If data give it, the node is lowered once for each place.
int64_t Place(const Node& node, int input, int64_t last) {
  const Index place = PlaceIn(node, input, std::ssize(node.SequenceInput(0)), last);
  if (place.is_constant()) return place.value();
  int64_t found = 0;
  while (found < last && !node.builder().flow().Decide(node.sizes().IsZero(place - found))) ++found;
  return found;
}

const PackedSequence* PackedInput(const Node& node) {
  return node.Has(0) ? node.inputs()[0].packed.get() : nullptr;
}

Array ItemOf(const PackedSequence& sequence, const Index& given) {
  const auto& [data, axis, length, step, ends, drops_axis] = sequence;
  Builder& builder = *data.builder;
  const Index place = builder.flow().Named(given, "a place in a sequence");
  if (drops_axis) return Pick(data, axis, place);
  const Index& extent = data.shape[axis];
  if (step) {
    const bool is_even = length * *step == extent;
    return Slice(data, axis, place * *step,
                 is_even ? *step : data.sizes().Min(*step, extent - place * *step));
  }
  const Expr start = Guard({place - 1}, ends({place - 1}), IndexValue(0));
  const Index first = builder.SizeOf(start, "the start of an item", ExpectedExtent(0));
  const Index count =
      builder.SizeOf(ends({place}) - start, "the length of an item", ExpectedExtent(1));
  data.sizes().AtLeast(extent, first + count, "an item is beyond the tensor that was split");
  return Slice(data, axis, first, count);
}

// With the items along a new first axis.
Array Stacked(const PackedSequence& sequence) {
  const auto& [data, axis, length, step, ends, drops_axis] = sequence;
  if (drops_axis) return MoveAxis(data, axis, 0);
  if (!step)
    Unsupported("it would join the items of a sequence on an axis on which they may differ");
  return MoveAxis(Reshape(data, Inserted(With(data.shape, axis, *step), axis, length)), axis, 0);
}

std::vector<Array> CopyOfSequence(const Node& node) {
  node.builder().Spend(std::ssize(node.SequenceInput(0)));
  return node.SequenceInput(0);
}

Array SequenceAt(const Node& node) {
  node.Input(1, Types::kIntegers);
  if (const PackedSequence* packed = PackedInput(node)) {
    return ItemOf(*packed, PlaceIn(node, 1, packed->length, packed->length - 1));
  }
  const std::vector<Array>& items = node.SequenceInput(0);
  const Index place = PlaceIn(node, 1, std::ssize(items), std::ssize(items) - 1);
  const auto is_like_first = [&](const Array& item) { return item.shape == items[0].shape; };
  if (!place.is_constant() && std::ranges::all_of(items, is_like_first))
    return Pick(Stack(items, 0), 0, place);
  return items[Place(node, 1, std::ssize(items) - 1)];
}

Values SequenceInsert(const Node& node) {
  if (node.Has(0) && node.inputs()[0].is_tail && !node.Has(2)) {
    std::vector<Array> tail = *node.inputs()[0].sequence;
    tail.push_back(node.Input(1));
    Value longer = Value::Sequence(std::move(tail));
    longer.is_tail = true;
    return {longer};
  }
  std::vector<Array> items = CopyOfSequence(node);
  items.insert(items.begin() + Place(node, 2, std::ssize(items)), node.Input(1));
  return {Value::Sequence(std::move(items))};
}

Values SequenceErase(const Node& node) {
  std::vector<Array> items = CopyOfSequence(node);
  items.erase(items.begin() + Place(node, 1, std::ssize(items) - 1));
  return {Value::Sequence(std::move(items))};
}

Array SequenceLength(const Node& node) {
  const PackedSequence* packed = PackedInput(node);
  return node.builder().Formulas({}, {packed ? packed->length : std::ssize(node.SequenceInput(0))});
}

Array Joined(const PackedSequence& sequence, int64_t given_axis, bool on_new_axis) {
  const int rank = sequence.data.rank() - (sequence.drops_axis ? 1 : 0);
  const int axis = AxisIn(given_axis, rank + (on_new_axis ? 1 : 0));
  if (!on_new_axis && !sequence.drops_axis && axis == sequence.axis) return sequence.data;
  const Array stacked = MoveAxis(Stacked(sequence), 0, axis);
  if (on_new_axis) return stacked;
  const Shape& shape = stacked.shape;
  return Reshape(stacked, With(Without(shape, axis), axis, shape[axis] * shape[axis + 1]));
}

Array ConcatFromSequence(const Node& node) {
  if (const PackedSequence* packed = PackedInput(node)) {
    return Joined(*packed, node.Int("axis"), node.Flag("new_axis"));
  }
  const std::vector<Array> items = CopyOfSequence(node);
  Require(!items.empty(), "the sequence is empty");
  return node.Flag("new_axis") ? Stack(items, AxisIn(node.Int("axis"), items[0].rank() + 1))
                               : Concat(items, AxisIn(node.Int("axis"), items[0].rank()));
}

Values SplitToSequence(const Node& node) {
  const Array x = node.Input(0);
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  if (node.Has(1) && node.Input(1).rank() > 0) {
    const Array counts = node.Input(1, Types::kIntegers);
    RequireRank(counts, 1, 1, "the split");
    if (counts.shape[0].is_constant()) {
      return {Value::Sequence(SplitAlong(x, axis, node.KnownSizes(1, ExpectedExtent(1))))};
    }
    PackedSequence packed{x, axis, counts.shape[0]};
    packed.step = node.builder().IndexOf(counts(AxesOf(counts.shape)));
    if (packed.step && !packed.step->HasVariables()) {
      node.sizes().Agree(x.shape[axis], packed.length * *packed.step, "the parts do not add up to ",
                         x.shape);
    } else {
      packed.step.reset();
      packed.ends = node.builder().Scan(counts.shape, Reducer::kSum, CastTo(counts, DType::kInt64));
    }
    return {Value::Packed(std::move(packed))};
  }
  const Index step = node.Has(1) ? node.KnownSize(1) : 1;
  node.sizes().AtLeast(step, 1, "the size of a part must be above 0");
  const bool keeps_axis = node.Has(1) || node.Flag("keepdims", true);
  if (!step.is_constant() || !x.shape[axis].is_constant()) {
    return {Value::Packed({x, axis, CeilDiv(x.shape[axis], Max(step, 1)), step, {}, !keeps_axis})};
  }
  const int64_t size = step.value();
  const int64_t extent = x.shape[axis].value();
  std::vector<Array> items;
  for (int64_t start = 0; start < extent; start += std::min(size, extent)) {
    items.push_back(keeps_axis ? Slice(x, axis, start, std::min(size, extent - start))
                               : Pick(x, axis, start));
  }
  return {Value::Sequence(std::move(items))};
}

}  // namespace

// A sequence is never a tensor of the graph: it is a list of them, or a way to slice one.
Operators SequenceOperators() {
  constexpr Operator::Trait kKeeps = Operator::kKeepsTypes;
  return {
      {"ConcatFromSequence", 1, "axis new_axis", ConcatFromSequence, kKeeps},
      {"SequenceAt", 2, "", SequenceAt, kKeeps},
      {"SequenceConstruct", kMany, "",
       [](const Node& node) { return Values{Value::Sequence(node.Inputs(Types::kAny))}; }, kKeeps},
      {"SequenceEmpty", 0, "dtype", [](const Node&) { return Values{Value::Sequence({})}; }},
      {"SequenceErase", 2, "", SequenceErase, kKeeps},
      {"SequenceInsert", 3, "", SequenceInsert, kKeeps},
      {"SequenceLength", 1, "", SequenceLength, kKeeps},
      {"SplitToSequence", 2, "axis keepdims", SplitToSequence, kKeeps},
  };
}

}  // namespace hone::onnx
