#pragma once

#include <functional>
#include <vector>

#include "compiler/onnx/builder.h"

// The array operations that operators are written in. Each adds stages to its operands' graph.
namespace hone::onnx {

// Scalar expressions.

inline Expr Like(const Expr& x, double value) { return Constant(x.type(), value); }
inline Expr Less(const Expr& a, const Expr& b) { return Apply(Op::kLess, {a, b}); }
inline Expr LessEqual(const Expr& a, const Expr& b) { return Apply(Op::kLessEqual, {a, b}); }
inline Expr Equal(const Expr& a, const Expr& b) { return Apply(Op::kEqual, {a, b}); }
inline Expr And(const Expr& a, const Expr& b) { return Apply(Op::kAnd, {a, b}); }
inline Expr Or(const Expr& a, const Expr& b) { return Apply(Op::kOr, {a, b}); }
inline Expr Not(const Expr& x) { return Apply(Op::kNot, {x}); }
inline Expr Smaller(const Expr& a, const Expr& b) { return Apply(Op::kMin, {a, b}); }
inline Expr Larger(const Expr& a, const Expr& b) { return Apply(Op::kMax, {a, b}); }
inline Expr Abs(const Expr& x) { return Apply(Op::kAbs, {x}); }
inline Expr Exp(const Expr& x) { return Apply(Op::kExp, {x}); }
inline Expr Log(const Expr& x) { return Apply(Op::kLog, {x}); }
inline Expr Sqrt(const Expr& x) { return Apply(Op::kSqrt, {x}); }
inline Expr Tanh(const Expr& x) { return Apply(Op::kTanh, {x}); }
inline Expr Floor(const Expr& x) { return Apply(Op::kFloor, {x}); }
inline Expr IsNan(const Expr& x) { return Not(Equal(x, x)); }
inline Expr Reciprocal(const Expr& x) { return Like(x, 1) / x; }
inline Expr IndexAs(DType type, const Index& index) { return Cast(IndexValue(index), type); }
Expr Power(const Expr& base, double exponent);
// log(1 + x), with all the digits of a small x.
Expr Log1p(const Expr& x);
Expr Root(const Expr& x, int64_t degree);
// An int64 that sorts as the value does, with NaN last.
Expr SortKey(const Expr& x);

// An index from the model's user, of any integer type, as a position within `extent`.
Expr CheckedPosition(const Expr& index, const Index& extent);
// The same for an offset or a length, which may not count from the end.
Expr CheckedOffset(const Expr& offset, const Index& extent);

// Shapes and subscripts.

// An axis that may count from the end.
int AxisIn(int64_t axis, int rank);
// The same for several, which must differ.
std::vector<int> AxesIn(const std::vector<int64_t>& axes, int rank);
// first, first + 1, ..., last - 1
std::vector<int> AxisRange(int first, int last);
Shape ToShape(const std::vector<int64_t>& sizes);
// The same for extents that may depend on sizes.
Shape CheckedShape(Sizes& sizes, Shape shape);
// Refuses a shape that has a range.
const Shape& Fixed(const Shape& shape);
// The entries from `first` to before `last`.
Indices Part(const Indices& all, int first, int last);
Indices Tail(const Indices& all, int first);
Indices Chain(std::initializer_list<Indices> parts);
Indices With(Indices all, int axis, const Index& entry);
Indices Without(Indices all, int axis);
Indices Inserted(Indices all, int axis, const Index& entry);
// An extent with a range stretches only to a constant. Two with ranges must be equal.
Shape BroadcastShape(Sizes& sizes, const Shape& a, const Shape& b);
// `what` names the operand in a refusal.
void RequireShape(const Array& x, const Shape& shape, const char* what);
void RequireStretchesTo(const Array& x, const Shape& shape, const char* what);
// A kernel reads the element at the clamped index before it reports a bad one, so the indexed axes
// must not be empty.
void RequireSomethingToIndex(const Array& indices, const Shape& extents);
void RequireRank(const Array& x, int least, int most, const char* what);

// Element by element, with broadcasting.

Array Each(const Array& x, const std::function<Expr(const Expr&)>& function);
Array Each(const Array& a, const Array& b,
           const std::function<Expr(const Expr&, const Expr&)>& function);
Array Each(Op op, const Array& a, const Array& b);
Array CastTo(const Array& x, DType type);
Array Filled(Builder& builder, const Shape& shape, const Expr& value);

// Views.

// `source` gives the subscripts in `x` of each element.
Array View(const Array& x, const Shape& shape,
           const std::function<Indices(const Indices&)>& source);
Array Reshape(const Array& x, const Shape& shape);
// Axis i of the result is axis order[i] of `x`.
Array Transpose(const Array& x, const std::vector<int>& order);
Array MoveAxis(const Array& x, int from, int to);
Array Slice(const Array& x, int axis, const Index& start, const Index& count);
// One slice, without the axis.
Array Pick(const Array& x, int axis, const Index& position);
// A negative amount crops. The amounts belong to the last axes.
Array Pad(const Array& x, const Indices& before, const Indices& after, const Expr& fill);
Array Concat(const std::vector<Array>& parts, int axis);
std::vector<Array> SplitAlong(const Array& x, int axis, const Indices& counts);
// Along a new axis.
Array Stack(const std::vector<Array>& parts, int axis);
// The slices at these positions along the axis, which are in range.
Array Take(const Array& x, int axis, const std::vector<int64_t>& positions);

// Reductions. The reduced axes stay, with size 1.

// `term` gets subscripts within `shape`.
Array ReduceOver(Builder& builder, const Shape& shape, const std::vector<int>& axes,
                 Reducer reducer, const Graph::Body& term);
Array ReduceOver(const Array& x, const std::vector<int>& axes, Reducer reducer);
Array MeanOver(Builder& builder, const Shape& shape, const std::vector<int>& axes,
               const Graph::Body& term);
// Where the `best` (kMin or kMax) element is, row-major over the axes. Of equal ones `tie` picks
// the first (kMin) or the last (kMax). A NaN wins.
Array PositionOfBest(const Array& x, const std::vector<int>& axes, Reducer best, Reducer tie);
// As numpy.matmul.
Array MatMul(const Array& a, const Array& b);
Array Softmax(const Array& x, const std::vector<int>& axes);
Array LogSoftmax(const Array& x, const std::vector<int>& axes);

}  // namespace hone::onnx
