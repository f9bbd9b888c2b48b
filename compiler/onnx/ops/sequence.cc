#include <algorithm>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// A place in a sequence, from 0 to `last`. A negative one counts from the end.
int64_t Place(const Node& node, int input, int64_t last) {
  const int64_t size = std::ssize(node.SequenceInput(0));
  const int64_t place = node.Has(input) ? node.KnownScalar(input).AsInteger() : last;
  Require(place >= -size && place <= last && last >= 0, "position ", place,
          " is outside a sequence of ", size);
  return place < 0 ? place + size : place;
}

std::vector<Array> CopyOfSequence(const Node& node) {
  node.builder().Spend(std::ssize(node.SequenceInput(0)));
  return node.SequenceInput(0);
}

Array SequenceAt(const Node& node) {
  node.Input(1, Types::kIntegers);
  const std::vector<Array>& items = node.SequenceInput(0);
  return items[Place(node, 1, std::ssize(items) - 1)];
}

Values SequenceInsert(const Node& node) {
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
  return node.builder().Integers({}, {std::ssize(node.SequenceInput(0))});
}

Array ConcatFromSequence(const Node& node) {
  const std::vector<Array> items = CopyOfSequence(node);
  Require(!items.empty(), "the sequence is empty");
  return node.Flag("new_axis") ? Stack(items, AxisIn(node.Int("axis"), items[0].rank() + 1))
                               : Concat(items, AxisIn(node.Int("axis"), items[0].rank()));
}

Values SplitToSequence(const Node& node) {
  const Array x = node.Input(0);
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  if (node.Has(1) && node.Input(1).rank() > 0) {
    return {Value::Sequence(SplitAlong(x, axis, node.KnownSizes(1)))};
  }
  const int64_t size = node.Has(1) ? node.KnownInts(1)[0] : 1;
  Require(size > 0, "the size of a part must be above 0");
  const bool keeps_axis = node.Has(1) || node.Flag("keepdims", true);
  const int64_t extent = Fixed(x.shape[axis]);
  std::vector<Array> items;
  for (int64_t start = 0; start < extent; start += std::min(size, extent)) {
    items.push_back(keeps_axis ? Slice(x, axis, start, std::min(size, extent - start))
                               : Pick(x, axis, start));
  }
  return {Value::Sequence(std::move(items))};
}

}  // namespace

// Sequences exist only at compile time.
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
