// Operators that select elements by their values, so that data decide the size of the result.

#include "compiler/onnx/flow/loop.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// Constant flags up to this much work are counted at compile time.
constexpr int64_t kConstantWork = 1 << 22;

Array Flat(const Array& x) { return Reshape(x, {ElementCount(x.shape)}); }

Array Taken(const Array& x, int axis, const Array& positions) {
  return x.builder->Map(With(x.shape, axis, positions.shape[0]), [&](const Indices& i) {
    return x.Gathered(i, {axis}, {positions({i[axis]})});
  });
}

// How many flags are set up to each position.
Array RunningCounts(const Array& flags) {
  return flags.builder->Scan(flags.shape, Reducer::kSum,
                             [&](const Indices& i) { return Cast(flags(i), DType::kInt64); });
}

// Where a list of bools is true, in order.
Array PositionsOfTrue(const Array& flags) {
  Builder& builder = *flags.builder;
  if (const auto known = builder.ElementsIfCheap(flags, kConstantWork)) {
    std::vector<int64_t> positions;
    for (int64_t k = 0; k < known->size(); ++k) {
      if ((*known)[k].AsInteger() != 0) positions.push_back(k);
    }
    return builder.Integers({std::ssize(positions)}, positions);
  }
  const Index& length = flags.shape[0];
  const Array counts = RunningCounts(flags);
  const Index count = builder.SizeOf(
      Guard({length - 1}, counts({length - 1}), IndexValue(0)), "the count of selected elements",
      {{0, std::min(length.range().max, kMaxElements)}, CeilDiv(length, 8)});
  builder.sizes().AtLeast(length, count, "more are selected than there are");
  // The others all go to one spare place, which saves a branch.
  const Array places = builder.Scatter(
      Filled(builder, {count + 1}, IndexValue(0)), flags.shape, Reducer::kReplace,
      [&](const Indices& i) {
        return Select(flags(i), counts(i) - IndexValue(1), IndexValue(count));
      },
      [](const Indices& i) { return IndexValue(i[0]); });
  return Slice(places, 0, 0, count);
}

Array NonZero(const Node& node) {
  const Array x = node.Input(0);
  const Shape shape = x.rank() == 0 ? Shape{1} : x.shape;
  // Exporters repeat it for each tensor that one mask indexes. Once, it gives them all one size.
  const Array positions = node.builder().Shared(node.builder().FingerprintOf(x), [&] {
    return PositionsOfTrue(
        Each(Flat(x), [](const Expr& value) { return Cast(value, DType::kBool); }));
  });
  std::vector<Array> coordinates;
  for (int axis = 0; axis < shape.size(); ++axis) {
    coordinates.push_back(Each(positions, [&](const Expr& position) {
      const Expr outer = position / IndexValue(ElementCount(Tail(shape, axis + 1)));
      return axis == 0 ? outer : Apply(Op::kRem, {outer, IndexValue(shape[axis])});
    }));
  }
  return Stack(coordinates, 0);
}

Array Compress(const Node& node) {
  const Array x = node.Has("axis") ? node.Input(0) : Flat(node.Input(0));
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  const Array flags = Flat(node.Input(1, Types::kBools));
  return Taken(
      x, axis,
      PositionsOfTrue(Slice(flags, 0, 0, node.sizes().Min(flags.shape[0], x.shape[axis]))));
}

// The stable order of a matrix's rows: by a stable sort for each column, from the last to the
// first.
Array OrderOfRows(const Array& rows) {
  Builder& builder = *rows.builder;
  const Shape list = {rows.shape[0]};
  const Index& columns = rows.shape[1];
  if (columns == 1)
    return builder.Sort(list, [&](const Indices& i) { return SortKey(rows({i[0], 0})); });
  const auto sort_by_column = [&](const Index& round, const std::vector<Array>& carried) {
    const Array keys = Taken(Pick(rows, 1, columns - 1 - round), 0, carried[0]);
    return Round{{Taken(carried[0], 0,
                        builder.Sort(list, [&](const Indices& i) { return SortKey(keys(i)); }))}};
  };
  const Array identity = builder.Map(list, [](const Indices& i) { return IndexValue(i[0]); });
  return RunTimeLoop(builder, {.trips = columns, .initial = {identity}}, sort_by_column).carried[0];
}

// The list in which `values[i]` stands at `places[i]`. Each place occurs once.
Array Placed(const Array& places, const Graph::Body& values) {
  return places.builder->Scatter(Filled(*places.builder, places.shape, IndexValue(0)), places.shape,
                                 Reducer::kReplace, places, values);
}

Values Unique(const Node& node) {
  Builder& builder = node.builder();
  const Array x = node.Has("axis") ? node.Input(0) : Flat(node.Input(0));
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  const Index& length = x.shape[axis];
  const Array rows = Reshape(MoveAxis(x, axis, 0), {length, ElementCount(Without(x.shape, axis))});
  const Array order = OrderOfRows(rows);
  const Array sorted = Taken(rows, 0, order);
  const Array is_new = builder.Reduce(
      {length}, {rows.shape[1]}, Reducer::kMax, [&](const Indices& i, const Indices& k) {
        const Expr differs =
            Not(Equal(SortKey(sorted({i[0], k[0]})), SortKey(sorted({i[0] - 1, k[0]}))));
        return Guard({i[0] - 1}, differs, Constant(DType::kBool, 1));
      });
  const Array starts = PositionsOfTrue(is_new);
  const Index& count = starts.shape[0];
  Array firsts = Taken(order, 0, starts);
  Array counts = builder.Map({count}, [&](const Indices& i) {
    return Guard({count - 2 - i[0]}, starts({i[0] + 1}), IndexValue(length)) - starts(i);
  });
  const Array groups = RunningCounts(is_new);
  Array inverse = Placed(order, [&](const Indices& i) { return groups(i) - IndexValue(1); });
  if (!node.Flag("sorted", true)) {
    const Array by_first = builder.Sort({count}, firsts);
    firsts = Taken(firsts, 0, by_first);
    counts = Taken(counts, 0, by_first);
    inverse =
        Taken(Placed(by_first, [](const Indices& i) { return IndexValue(i[0]); }), 0, inverse);
  }
  return {Taken(x, axis, firsts), firsts, inverse, counts};
}

}  // namespace

Operators SelectionOperators() {
  return {
      {"Compress", 2, "axis", Compress},
      {"NonZero", 1, "", NonZero},
      {"Unique", 1, "axis sorted", Unique},
  };
}

}  // namespace hone::onnx
