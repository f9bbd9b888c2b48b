#include <algorithm>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

using enum Types;

// Constant indices up to this much work are checked at compile time, and may become a view.
constexpr int64_t kIndexWork = 1 << 16;
// A sum of this many terms is accurate enough in float32.
constexpr int64_t kShortSum = 64;

void RequireInside(Sizes& sizes, int64_t index, const Index& extent) {
  const int64_t needed = index < 0 ? -(index + 1) : index;
  sizes.AtLeast(extent, std::min(needed, kMaxTensorBytes) + 1, "the index ", index, " is outside [",
                -extent, ", ", extent - 1, "]");
}

// The positions, if they are known now. Refuses one that is out of range.
std::optional<std::vector<int64_t>> KnownPositions(const Array& indices, const Shape& extents) {
  const auto elements = indices.builder->ElementsIfCheap(indices, kIndexWork);
  if (!elements) return std::nullopt;
  std::vector<int64_t> positions;
  std::vector<Range> ends(extents.size(), {0, -1});
  bool is_known = true;
  for (const Scalar& element : *elements) {
    const size_t axis = positions.size() % extents.size();
    const Index& extent = extents[axis];
    const int64_t index = element.AsInteger();
    if (extent.is_constant()) RequireInside(indices.sizes(), index, extent);
    is_known = is_known && (index >= 0 || extent.is_constant());
    positions.push_back(index < 0 && is_known ? index + extent.value() : index);
    ends[axis] = {std::min(ends[axis].min, index), std::max(ends[axis].max, index)};
  }
  // Where an extent has a range, the two farthest indices decide which sizes will do.
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (ends[axis].min < 0) RequireInside(indices.sizes(), ends[axis].min, extents[axis]);
    if (ends[axis].max >= 0) RequireInside(indices.sizes(), ends[axis].max, extents[axis]);
  }
  return is_known ? std::optional(positions) : std::nullopt;
}

// Indices into axes of these extents; with several, the last axis of `indices` runs over them.
class Positions {
 public:
  Positions(const Array& indices, Shape extents) : array_(indices), extents_(std::move(extents)) {
    RequireSomethingToIndex(indices, extents_);
    if (const auto known = KnownPositions(indices, extents_)) {
      array_ = indices.builder->Integers(indices.shape, *known);
      is_checked_ = true;
    }
  }

  Expr At(const Indices& i, size_t axis = 0) const {
    if (is_checked_) return array_(i);
    if (const auto position = Formula(array_(i), extents_[axis])) return IndexValue(*position);
    return CheckedPosition(array_(i), extents_[axis]);
  }

  std::vector<Expr> Tuple(const Indices& i) const {
    std::vector<Expr> tuple;
    for (size_t axis = 0; axis < extents_.size(); ++axis) {
      tuple.push_back(At(Chain({i, {static_cast<int64_t>(axis)}}), axis));
    }
    return tuple;
  }

 private:
  // With ranges, indices such as 0, 1, 2, ... are not constant, but they are a formula of the axes.
  // So they need no gather, and their bounds can be checked from the sizes alone.
  std::optional<Index> Formula(const Expr& index, const Index& extent) const {
    Sizes& sizes = array_.sizes();
    const std::optional<Index> known = array_.builder->IndexOf(index);
    if (!known || array_.empty()) return std::nullopt;
    const Range bounds = sizes.Bounds(*known);
    if (known->is_constant()) {
      RequireInside(sizes, known->value(), extent);
    } else if (bounds.min >= 0 && known->IsAffine()) {
      sizes.AtLeast(extent, known->Greatest() + 1, "its indices go beyond an axis");
    } else if (bounds.min < 0 || sizes.Bounds(extent - *known).min <= 0) {
      return std::nullopt;
    }
    return bounds.max < 0 ? *known + extent : *known;
  }

  Array array_;
  Shape extents_;
  bool is_checked_ = false;
};

Array Gathered(const Node& node) {
  const Array x = node.Input(0);
  const Array indices = node.Input(1, kIntegers);
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  const Shape shape = Chain({Part(x.shape, 0, axis), indices.shape, Tail(x.shape, axis + 1)});
  if (const auto known = KnownPositions(indices, {x.shape[axis]})) {
    return Reshape(Take(x, axis, *known), shape);
  }
  const Positions positions(indices, {x.shape[axis]});
  const int end = axis + indices.rank();
  return node.builder().Map(shape, [&](const Indices& i) {
    return x.Gathered(Chain({Part(i, 0, axis), {0}, Tail(i, end)}), {axis},
                      {positions.At(Part(i, axis, end))});
  });
}

// The axis of GatherElements or ScatterElements.
int ElementsAxis(const Node& node, const Array& x, const Array& indices) {
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  RequireRank(indices, x.rank(), x.rank(), "the indices");
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    node.sizes().AtLeast(x.shape[other], indices.shape[other], "the indices ", indices.shape,
                         " are larger than the data ", x.shape);
  }
  return axis;
}

Array GatherElements(const Node& node) {
  const Array x = node.Input(0);
  const Array indices = node.Input(1, kIntegers);
  const int axis = ElementsAxis(node, x, indices);
  const Positions positions(indices, {x.shape[axis]});
  return node.builder().Map(
      indices.shape, [&](const Indices& i) { return x.Gathered(i, {axis}, {positions.At(i)}); });
}

// How many axes of `x`, after the first `batch`, each tuple of indices names.
int TupleSize(const Array& x, const Array& indices, int64_t batch) {
  Require(batch >= 0 && batch < indices.rank() && Fixed(indices.shape.back()) <= x.rank() - batch,
          "the indices ", indices.shape, " do not fit the data ", x.shape);
  return static_cast<int>(Fixed(indices.shape.back()));
}

Array GatherNd(const Node& node) {
  const Array x = node.Input(0);
  const Array indices = node.Input(1, kIntegers);
  const int size = TupleSize(x, indices, node.Int("batch_dims", 0));
  const int batch = static_cast<int>(node.Int("batch_dims", 0));
  node.sizes().AgreeShapes(Part(x.shape, 0, batch), Part(indices.shape, 0, batch), "the indices ",
                           indices.shape, " and the data ", x.shape, " differ in their batch axes");
  const Positions positions(indices, Part(x.shape, batch, batch + size));
  const int tuples = indices.rank() - 1;
  return node.builder().Map(
      Chain({Part(indices.shape, 0, tuples), Tail(x.shape, batch + size)}), [&](const Indices& i) {
        return x.Gathered(Chain({Part(i, 0, batch), Indices(size), Tail(i, tuples)}),
                          AxisRange(batch, batch + size), positions.Tuple(Part(i, 0, tuples)));
      });
}

// Each update goes to the row-major position that `position` gives for it. At most `meeting` go to
// the same one.
Array Scattered(const Node& node, const Array& x, const Array& updates, const Index& meeting,
                const Graph::Body& position) {
  const std::string_view name =
      node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (name == "mean") Unsupported("the reduction \"mean\" is not supported");
  const bool is_bool = x.type == DType::kBool;
  Reducer reducer = Reducer::kReplace;
  if (name == "add") reducer = is_bool ? Reducer::kMax : Reducer::kSum;
  if (name == "mul") reducer = is_bool ? Reducer::kMin : Reducer::kProduct;
  if (name == "max") reducer = Reducer::kMax;
  if (name == "min") reducer = Reducer::kMin;
  // The updates that meet cannot be summed in blocks.
  const bool widens =
      reducer == Reducer::kSum && IsFloat(x.type) && meeting.range().max > kShortSum;
  const DType type = widens ? DType::kFloat64 : x.type;
  const auto term = [&](const Indices& i) { return Cast(updates(i), type); };
  return CastTo(node.builder().Scatter(CastTo(x, type), updates.shape, reducer, position, term),
                x.type);
}

Expr Offset(const Array& x, int axis, const Expr& position) {
  return position * IndexValue(ElementCount(Tail(x.shape, axis + 1)));
}

Array ScatterElements(const Node& node) {
  const Array x = node.Input(0);
  const Array indices = node.Input(1, kIntegers);
  const Array updates = node.InputLike(2, x);
  const int axis = ElementsAxis(node, x, indices);
  RequireShape(updates, indices.shape, "the updates");
  const Positions positions(indices, {x.shape[axis]});
  return Scattered(node, x, updates, updates.shape[axis], [&](const Indices& i) {
    return IndexValue(Flatten(With(i, axis, 0), x.shape)) + Offset(x, axis, positions.At(i));
  });
}

// Keeps only the rows that are updated in float64, each in the place of the last update to it. The
// first `size` axes of `x` number the rows.
Array AddToFewRows(const Array& x, int size, const Array& updates, const Graph::Body& row_of) {
  Builder& builder = *x.builder;
  const Shape rows = Part(x.shape, 0, size);
  const Shape row = Tail(x.shape, size);
  const int tuples = updates.rank() - static_cast<int>(row.size());
  const Shape points = Part(updates.shape, 0, tuples);
  const Array places = builder.Scatter(
      Filled(builder, {ElementCount(rows)}, IndexValue(-1)), points, Reducer::kReplace, row_of,
      [&](const Indices& point) { return IndexValue(Flatten(point, points)); });
  const Array zeros =
      Filled(builder, Inserted(row, 0, ElementCount(points)), Constant(DType::kFloat64, 0));
  const Array sums = builder.Scatter(
      zeros, updates.shape, Reducer::kSum,
      [&](const Indices& i) {
        const Expr place = places.Gathered({0}, {0}, {row_of(Part(i, 0, tuples))});
        return IndexValue(Flatten(Tail(i, tuples), row)) + Offset(zeros, 0, place);
      },
      [&](const Indices& i) { return Cast(updates(i), DType::kFloat64); });
  return builder.Map(x.shape, [&](const Indices& i) {
    const Expr place = places({Flatten(Part(i, 0, size), rows)});
    const Expr sum = sums.Gathered(Inserted(Tail(i, size), 0, 0), {0}, {place});
    return Select(Less(place, IndexValue(0)), x(i), Cast(Cast(x(i), sum.type()) + sum, x.type));
  });
}

Array ScatterNd(const Node& node) {
  const Array x = node.Input(0);
  const Array indices = node.Input(1, kIntegers);
  const Array updates = node.InputLike(2, x);
  const int size = TupleSize(x, indices, 0);
  const int tuples = indices.rank() - 1;
  RequireShape(updates, Chain({Part(indices.shape, 0, tuples), Tail(x.shape, size)}),
               "the updates");
  const Positions positions(indices, Part(x.shape, 0, size));
  const Shape points = Part(indices.shape, 0, tuples);
  const Shape rows = Part(x.shape, 0, size);
  const auto row_of = [&](const Indices& point) {
    const std::vector<Expr> tuple = positions.Tuple(point);
    Expr row = IndexValue(0);
    for (int axis = 0; axis < size; ++axis) row = row * IndexValue(rows[axis]) + tuple[axis];
    return row;
  };
  const Index count = ElementCount(points);
  if (node.Has("reduction") && node.String("reduction") == "add" && x.type == DType::kFloat32 &&
      size < x.rank() && !x.empty() && count.range().min > kShortSum &&
      (ElementCount(rows) - 2 * count).range().min >= 0) {
    return AddToFewRows(x, size, updates, row_of);
  }
  return Scattered(node, x, updates, count, [&](const Indices& i) {
    return IndexValue(Flatten(Tail(i, tuples), Tail(x.shape, size))) +
           Offset(x, size - 1, row_of(Part(i, 0, tuples)));
  });
}

// Writes new tokens into a key-value cache.
Array TensorScatter(const Node& node) {
  const Array cache = node.Input(0);
  const Array update = node.InputLike(1, cache);
  const int axis = AxisIn(node.Int("axis", -2), cache.rank());
  RequireRank(update, cache.rank(), cache.rank(), "the update");
  RequireShape(update,
               With(cache.shape, axis, node.sizes().Min(update.shape[axis], cache.shape[axis])),
               "the update");
  const Array starts = node.Has(2) ? node.Input(2, kIntegers)
                                   : Filled(node.builder(), {cache.shape[0]}, IndexValue(0));
  RequireShape(starts, {cache.shape[0]}, "write_indices");
  const bool wraps = node.Choice("mode", {"linear", "circular"}) == "circular";
  const Index& extent = cache.shape[axis];
  const auto place = [&](const Index& sequence, const Index& step) {
    const Expr linear = Cast(starts({sequence}), DType::kInt64) + IndexValue(step);
    return wraps ? CheckedPosition(Apply(Op::kRem, {linear, IndexValue(extent)}), extent)
                 : CheckedOffset(linear, extent);
  };
  const Array places = node.builder().Map({cache.shape[0], update.shape[axis]},
                                          [&](const Indices& i) { return place(i[0], i[1]); });
  if (const std::optional<Array> kept = node.InPlace(0, update, axis, extent, places)) return *kept;
  return Scattered(node, cache, update, 1, [&](const Indices& i) {
    return IndexValue(Flatten(With(i, axis, 0), cache.shape)) +
           Offset(cache, axis, place(i[0], i[axis]));
  });
}

Array OneHot(const Node& node) {
  const Array indices = node.Input(0, kNumbers);
  const Index depth = CheckedShape(node.sizes(), {node.KnownSize(1)})[0];
  const Array values = node.Input(2);
  RequireShape(values, {2}, "the pair of values");
  const int axis = AxisIn(node.Int("axis", -1), indices.rank() + 1);
  return node.builder().Map(Inserted(indices.shape, axis, depth), [&](const Indices& i) {
    const Expr index = Cast(indices(Without(i, axis)), DType::kInt64);
    Expr is_hot = Equal(index, IndexValue(i[axis]));
    if (node.opset() >= 11) is_hot = Or(is_hot, Equal(index, IndexValue(i[axis] - depth)));
    return Select(is_hot, values({1}), values({0}));
  });
}

}  // namespace

Operators IndexingOperators() {
  return {
      {"Gather", 2, "axis", Gathered},
      {"GatherElements", 2, "axis", GatherElements},
      {"GatherND", 2, "batch_dims", GatherNd},
      {"OneHot", 3, "axis", OneHot, Operator::kKeepsTypes},
      {"Scatter", 3, "axis", ScatterElements},
      {"ScatterElements", 3, "axis reduction", ScatterElements},
      {"ScatterND", 3, "reduction", ScatterNd},
      {"TensorScatter", 3, "axis mode", TensorScatter},
  };
}

}  // namespace hone::onnx
