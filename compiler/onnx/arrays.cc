#include "compiler/onnx/arrays.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

// More parts than this are joined in a tree, so that no kernel has very many operands.
constexpr size_t kWidestConcat = 16;

// From this many parts of run-time length on, a copy of each is quicker than a guard for each.
constexpr size_t kFewestCopiedParts = 4;

// The parts' elements must follow each other in the result.
Array CopiedInTurn(const std::vector<Array>& parts, const Shape& shape) {
  Builder& builder = *parts[0].builder;
  const BlockId block = builder.flow().current();
  builder.flow().Continue(block);
  const Array joined = builder.Variable(parts[0].type, shape);
  for (Index first = 0; const Array& part : parts) {
    builder.Store(block, joined, part, first);
    first = first + ElementCount(part.shape);
  }
  return joined;
}

Array ConcatFilled(const std::vector<Array>& parts, int axis) {
  if (parts.size() == 1) return parts[0];
  if (parts.size() > kWidestConcat) {
    std::vector<Array> groups;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min<ptrdiff_t>(kWidestConcat, parts.end() - first);
      groups.push_back(ConcatFilled({first, last}, axis));
      first = last;
    }
    return ConcatFilled(groups, axis);
  }
  Index total = 0;
  for (const Array& part : parts) total = total + part.shape[axis];
  // Many parts with late sizes would add up to a formula that is too long to use.
  const Index length =
      AtomCount(total) > 8 ? parts[0].builder->flow().Named(total, "a joined length") : total;
  const Shape shape = With(parts[0].shape, axis, length);
  if (parts.size() >= kFewestCopiedParts && parts[0].sizes().IsLate(total) &&
      ElementCount(Part(shape, 0, axis)) == 1) {
    return CopiedInTurn(parts, shape);
  }
  return parts[0].builder->Map(shape, [&](const Indices& i) {
    Expr rest;
    Index end = total;
    for (size_t k = parts.size(); k-- > 0;) {
      const Index start = end - parts[k].shape[axis];
      const Expr element = parts[k](With(i, axis, i[axis] - start));
      rest = rest ? Guard({end - 1 - i[axis]}, element, rest) : element;
      end = start;
    }
    return rest;
  });
}

// The subscripts in `source` of the element at `i` in `shape`. Runs of axes that hold equally many
// elements are matched first, so that no run-time size divides where it need not.
Indices Regrouped(const Indices& i, const Shape& shape, const Shape& source,
                  const std::function<void(const Index&, const Index&)>& require_equal) {
  const int rank = static_cast<int>(shape.size());
  const int source_rank = static_cast<int>(source.size());
  for (int cut = 0; cut <= rank; ++cut) {
    for (int source_cut = 0; source_cut <= source_rank; ++source_cut) {
      if (cut + source_cut == 0 || cut + source_cut == rank + source_rank) continue;
      const Shape head = Part(shape, 0, cut);
      const Shape source_head = Part(source, 0, source_cut);
      const Shape tail = Tail(shape, cut);
      const Shape source_tail = Tail(source, source_cut);
      if (ElementCount(head) == ElementCount(source_head) ||
          ElementCount(tail) == ElementCount(source_tail)) {
        return Chain({Regrouped(Part(i, 0, cut), head, source_head, require_equal),
                      Regrouped(Tail(i, cut), tail, source_tail, require_equal)});
      }
    }
  }
  require_equal(ElementCount(source), ElementCount(shape));
  return Unflatten(Flatten(i, shape), source);
}

}  // namespace

Expr Power(const Expr& base, double exponent) {
  // pow(-0, 0.5) is +0 and pow(-inf, 0.5) is +inf, where sqrt gives -0 and NaN.
  const Expr root = Abs(Sqrt(Select(Equal(base, Like(base, -INFINITY)), -base, base)));
  if (exponent == 0.5) return root;
  if (exponent == -0.5) return Reciprocal(root);
  if (exponent == -1) return Reciprocal(base);
  if (exponent == 0.75) return root * Sqrt(root);
  return Apply(Op::kPow, {base, Like(base, exponent)});
}

Expr Log1p(const Expr& x) {
  const Expr sum = Like(x, 1) + x;
  // Corrects for the part of x that 1 + x rounded away. It is NaN where the logarithm is infinite.
  const Expr correction = (x - (sum - Like(x, 1))) / sum;
  return Log(sum) + Select(IsNan(correction), Like(x, 0), correction);
}

Expr Root(const Expr& x, int64_t degree) {
  if (degree <= 2) return degree == 1 ? x : Sqrt(x);
  // In float64, because float32's 1/3 is too inexact to give a cube's root.
  return Cast(Power(Cast(x, DType::kFloat64), 1 / static_cast<double>(degree)), x.type());
}

Expr SortKey(const Expr& x) {
  const Expr top_bit = Constant(Scalar::Lowest(DType::kInt64));
  if (x.type() == DType::kUint64) return Apply(Op::kXor, {Cast(x, DType::kInt64), top_bit});
  if (!IsFloat(x.type())) return Cast(x, DType::kInt64);
  const DType same_size = x.type() == DType::kFloat32 ? DType::kInt32 : DType::kInt64;
  const Expr magnitude = Cast(Bitcast(Abs(x), same_size), DType::kInt64);
  return Select(IsNan(x), Not(top_bit), Select(Less(x, Like(x, 0)), -magnitude, magnitude));
}

Expr CheckedPosition(const Expr& index, const Index& extent) {
  return CheckIndex(Cast(index, DType::kInt64), extent);
}

Expr CheckedOffset(const Expr& offset, const Index& extent) {
  const Expr wide = Cast(offset, DType::kInt64);
  return CheckIndex(Select(Less(wide, IndexValue(0)), IndexValue(extent), wide), extent);
}

int AxisIn(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> AxesIn(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> result;
  for (const int64_t axis : axes) {
    Require(std::ranges::count(result, AxisIn(axis, rank)) == 0, "axis ", axis, " is given twice");
    result.push_back(AxisIn(axis, rank));
  }
  return result;
}

std::vector<int> AxisRange(int first, int last) {
  std::vector<int> axes(last - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape ToShape(const std::vector<int64_t>& sizes) {
  CheckRank(sizes.size());
  CheckedBytes(DType::kUint8, sizes);
  return {sizes.begin(), sizes.end()};
}

Shape CheckedShape(Sizes& sizes, Shape shape) {
  CheckRank(shape.size());
  CheckShape(DType::kUint8, shape);
  for (const Index& extent : shape) {
    sizes.AtLeast(extent, 0, "the shape ", shape, " has a negative size");
  }
  return shape;
}

const Shape& Fixed(const Shape& shape) {
  for (const Index& extent : shape) Fixed(extent);
  return shape;
}

Indices Part(const Indices& all, int first, int last) {
  return {all.begin() + first, all.begin() + last};
}

Indices Tail(const Indices& all, int first) { return {all.begin() + first, all.end()}; }

Indices Chain(std::initializer_list<Indices> parts) {
  Indices all;
  for (const Indices& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Indices With(Indices all, int axis, const Index& entry) {
  all[axis] = entry;
  return all;
}

Indices Without(Indices all, int axis) {
  all.erase(all.begin() + axis);
  return all;
}

Indices Inserted(Indices all, int axis, const Index& entry) {
  all.insert(all.begin() + axis, entry);
  return all;
}

Shape BroadcastShape(Sizes& sizes, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    Index& extent = shape[shape.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] == 1) continue;
    if (extent == shorter[axis]) continue;
    const std::string problem = Join({"the shapes ", a, " and ", b, " do not broadcast"});
    const auto [fixed, other] =
        extent.is_constant() ? std::pair{extent, shorter[axis]} : std::pair{shorter[axis], extent};
    const Range bounds = sizes.Bounds(other);
    if (fixed.is_constant() && !other.is_constant() && bounds.min <= 1 && bounds.max >= 1) {
      sizes.AllowStretch(other, fixed.value(), problem);
      extent = fixed;
    } else {
      extent = sizes.Agree(extent, shorter[axis], problem);
    }
  }
  return shape;
}

void RequireShape(const Array& x, const Shape& shape, const char* what) {
  x.sizes().AgreeShapes(x.shape, shape, what, " has the shape ", x.shape, ", but must have ",
                        shape);
}

void RequireStretchesTo(const Array& x, const Shape& shape, const char* what) {
  x.sizes().AgreeShapes(BroadcastShape(x.sizes(), x.shape, shape), shape, what, " has the shape ",
                        x.shape, ", which does not broadcast to ", shape);
}

void RequireSomethingToIndex(const Array& indices, const Shape& extents) {
  Sizes& sizes = indices.sizes();
  for (const Index& extent : extents) {
    if (sizes.Bounds(extent).min > 0) continue;
    sizes.AtLeast(extent, sizes.Min(ElementCount(indices.shape), 1), "it indexes an empty axis");
  }
}

void RequireRank(const Array& x, int least, int most, const char* what) {
  Require(x.rank() >= least, what, " has the shape ", x.shape, ", but must have rank ", least,
          least == most ? "" : " or more");
  Require(x.rank() <= most, what, " has the shape ", x.shape, ", but must have rank ", most,
          least == most ? "" : " or less");
}

Array Each(const Array& x, const std::function<Expr(const Expr&)>& function) {
  return x.builder->Map(x.shape, [&](const Indices& i) { return function(x(i)); });
}

Array Each(const Array& a, const Array& b,
           const std::function<Expr(const Expr&, const Expr&)>& function) {
  return a.builder->Map(BroadcastShape(a.sizes(), a.shape, b.shape),
                        [&](const Indices& i) { return function(a.Stretched(i), b.Stretched(i)); });
}

Array Each(Op op, const Array& a, const Array& b) {
  return Each(a, b, [op](const Expr& left, const Expr& right) { return Apply(op, {left, right}); });
}

Array CastTo(const Array& x, DType type) {
  return x.type == type ? x : Each(x, [type](const Expr& value) { return Cast(value, type); });
}

Array Filled(Builder& builder, const Shape& shape, const Expr& value) {
  return builder.Map(shape, [&](const Indices&) { return value; });
}

Array View(const Array& x, const Shape& shape,
           const std::function<Indices(const Indices&)>& source) {
  return x.builder->Map(shape, [&](const Indices& i) {
    // The subscripts of an empty view may divide by zero.
    return ElementCount(shape) == 0 ? Constant(x.type, 0) : x(source(i));
  });
}

Array Reshape(const Array& x, const Shape& shape) {
  if (shape == x.shape) return x;
  const auto require_equal = [&](const Index& a, const Index& b) {
    x.sizes().Agree(a, b, "cannot reshape ", x.shape, " to ", shape);
  };
  if (DependsOnSizes(Chain({shape, x.shape})) && !x.empty() && ElementCount(shape) != 0) {
    return View(x, shape,
                [&](const Indices& i) { return Regrouped(i, shape, x.shape, require_equal); });
  }
  require_equal(ElementCount(x.shape), ElementCount(shape));
  return View(x, shape, [&](const Indices& i) { return Unflatten(Flatten(i, shape), x.shape); });
}

Array Transpose(const Array& x, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (const int axis : order) shape.push_back(x.shape[axis]);
  return View(x, shape, [&](const Indices& i) {
    Indices source(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) source[order[axis]] = i[axis];
    return source;
  });
}

Array MoveAxis(const Array& x, int from, int to) {
  std::vector<int> order = AxisRange(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

Array Slice(const Array& x, int axis, const Index& start, const Index& count) {
  if (count == x.shape[axis] && (start == 0 || count == 0)) return x;
  return View(x, With(x.shape, axis, count),
              [&](const Indices& i) { return With(i, axis, i[axis] + start); });
}

Array Pick(const Array& x, int axis, const Index& position) {
  return View(x, Without(x.shape, axis),
              [&](const Indices& i) { return Inserted(i, axis, position); });
}

Array Pad(const Array& x, const Indices& before, const Indices& after, const Expr& fill) {
  const Indices none(before.size());
  if (before == none && after == none) return x;
  const size_t first = x.shape.size() - before.size();
  Shape shape = x.shape;
  for (size_t k = 0; k < before.size(); ++k) {
    shape[first + k] = shape[first + k] + before[k] + after[k];
  }
  return x.builder->Map(shape, [&](Indices i) {
    if (x.empty()) return fill;
    Indices conditions;
    for (size_t k = 0; k < before.size(); ++k) {
      Index& source = i[first + k];
      source = source - before[k];
      conditions.insert(conditions.end(), {source, x.shape[first + k] - 1 - source});
    }
    return Guard(conditions, x(i), fill);
  });
}

Array Concat(const std::vector<Array>& parts, int axis) {
  std::vector<Array> filled;
  for (const Array& part : parts) {
    Require(part.type == parts[0].type, "cannot join ", parts[0].type, " and ", part.type);
    const bool has_axis = axis < part.rank();
    part.sizes().AgreeShapes(
        parts[0].shape, has_axis ? With(part.shape, axis, parts[0].shape[axis]) : part.shape,
        "cannot join the shapes ", parts[0].shape, " and ", part.shape, " along axis ", axis);
    if (part.shape[axis] != 0) filled.push_back(part);
    // As a cache of earlier steps is, in the first step.
    if (parts.size() > 1 && part.builder->IsCopyOfInput(part))
      part.sizes().inputs().AllowEmpty(part.shape[axis]);
  }
  return filled.empty() ? parts[0] : ConcatFilled(filled, axis);
}

std::vector<Array> SplitAlong(const Array& x, int axis, const Indices& counts) {
  const std::string problem =
      Join({"the sizes ", counts, " do not add up to axis ", axis, " of ", x.shape});
  Index total = 0;
  for (const Index& count : counts) {
    Require(IsManageable(count), problem);
    x.sizes().AtLeast(count, 0, problem);
    total = total + count;
  }
  x.sizes().Agree(x.shape[axis], total, problem);
  std::vector<Array> parts;
  for (Index start = 0; const Index& count : counts) {
    parts.push_back(Slice(x, axis, start, count));
    start = start + count;
  }
  return parts;
}

Array Stack(const std::vector<Array>& parts, int axis) {
  std::vector<Array> slices;
  for (const Array& part : parts) {
    RequireShape(part, parts[0].shape, "one of the tensors");
    slices.push_back(Reshape(part, Inserted(part.shape, axis, 1)));
  }
  return Concat(slices, axis);
}

Array Take(const Array& x, int axis, const std::vector<int64_t>& positions) {
  const int64_t count = std::ssize(positions);
  const Shape shape = With(x.shape, axis, count);
  if (count == 0) return Filled(*x.builder, shape, Constant(x.type, 0));
  // Evenly spaced positions, each repeated as often as the first, need no table.
  const int64_t start = positions[0];
  const int64_t repeats =
      std::ranges::find_if(positions, [&](int64_t p) { return p != start; }) - positions.begin();
  const int64_t step = repeats < count ? positions[repeats] - start : 0;
  bool is_regular = true;
  for (int64_t k = 0; k < count && is_regular; ++k) {
    is_regular = positions[k] == start + k / repeats * step;
  }
  if (is_regular && step == 1 && repeats == 1) return Slice(x, axis, start, count);
  if (is_regular) {
    return View(x, shape,
                [&](const Indices& i) { return With(i, axis, i[axis] / repeats * step + start); });
  }
  const Array table = x.builder->Integers({count}, positions);
  return x.builder->Map(
      shape, [&](const Indices& i) { return x.Gathered(i, {axis}, {table({i[axis]})}); });
}

Array ReduceOver(Builder& builder, const Shape& shape, const std::vector<int>& axes,
                 Reducer reducer, const Graph::Body& term) {
  Shape kept = shape;
  Shape reduced;
  for (const int axis : axes) reduced.push_back(std::exchange(kept[axis], 1));
  return builder.Reduce(kept, reduced, reducer, [&](Indices i, const Indices& inner) {
    for (size_t k = 0; k < axes.size(); ++k) i[axes[k]] = inner[k];
    return term(i);
  });
}

Array ReduceOver(const Array& x, const std::vector<int>& axes, Reducer reducer) {
  return ReduceOver(*x.builder, x.shape, axes, reducer, x);
}

Array MeanOver(Builder& builder, const Shape& shape, const std::vector<int>& axes,
               const Graph::Body& term) {
  Index count = 1;
  for (const int axis : axes) count = count * shape[axis];
  return Each(ReduceOver(builder, shape, axes, Reducer::kSum, term),
              [&](const Expr& sum) { return sum / IndexAs(sum.type(), count); });
}

Array PositionOfBest(const Array& x, const std::vector<int>& axes, Reducer best, Reducer tie) {
  const Array winners = ReduceOver(x, axes, best);
  return ReduceOver(*x.builder, x.shape, axes, tie, [&](const Indices& i) {
    Index position = 0;
    for (const int axis : axes) position = position * x.shape[axis] + i[axis];
    const Expr wins = Equal(x(i), winners.Stretched(i));
    return Select(IsFloat(x.type) ? Or(wins, IsNan(x(i))) : wins, IndexValue(position),
                  Constant(IdentityOf(tie, DType::kInt64)));
  });
}

Array MatMul(const Array& a, const Array& b) {
  Require(a.rank() >= 1 && b.rank() >= 1, "cannot multiply the shapes ", a.shape, " and ", b.shape);
  const Index depth = a.sizes().Agree(a.shape.back(), b.shape[std::max(b.rank() - 2, 0)],
                                      "cannot multiply the shapes ", a.shape, " and ", b.shape);
  const int a_batch = std::max(a.rank() - 2, 0);
  const int b_batch = std::max(b.rank() - 2, 0);
  const Shape batch =
      BroadcastShape(a.sizes(), Part(a.shape, 0, a_batch), Part(b.shape, 0, b_batch));
  // A vector has no rows, or no columns.
  const Shape rows = Part(a.shape, a_batch, a.rank() - 1);
  const Shape columns = Tail(b.shape, b_batch + 1);
  const int first_row = static_cast<int>(batch.size());
  const int first_column = first_row + static_cast<int>(rows.size());
  return a.builder->Reduce(
      Chain({batch, rows, columns}), {depth}, Reducer::kSum,
      [&](const Indices& i, const Indices& k) {
        return a.Stretched(Chain({Part(i, 0, first_column), k})) *
               b.Stretched(Chain({Part(i, 0, first_row), k, Tail(i, first_column)}));
      });
}

Array Softmax(const Array& x, const std::vector<int>& axes) {
  const Array powers = Each(x, ReduceOver(x, axes, Reducer::kMax),
                            [](const Expr& value, const Expr& top) { return Exp(value - top); });
  return Each(Op::kDiv, powers, ReduceOver(powers, axes, Reducer::kSum));
}

Array LogSoftmax(const Array& x, const std::vector<int>& axes) {
  const Array shifted = Each(Op::kSub, x, ReduceOver(x, axes, Reducer::kMax));
  // The largest element's power, 1, stays out of the sum, or a small loss would round to 0.
  const auto sum = [&](bool of_largest) {
    return ReduceOver(*x.builder, x.shape, axes, Reducer::kSum, [&](const Indices& i) {
      const Expr zero = Constant(x.type, 0);
      const Expr is_largest = Equal(shifted(i), zero);
      return of_largest ? Cast(is_largest, x.type) : Select(is_largest, zero, Exp(shifted(i)));
    });
  };
  const Array ties = sum(true);
  return Each(Op::kSub, shifted, Each(ties, sum(false), [](const Expr& count, const Expr& rest) {
                return Log1p(count - Like(count, 1) + rest);
              }));
}

}  // namespace hone::onnx
