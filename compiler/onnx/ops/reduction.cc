#include <algorithm>
#include <cmath>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

using Axes = std::vector<int>;

Array DropAxes(const Node& node, const Array& reduced, const Axes& axes) {
  if (node.Flag("keepdims", true)) return reduced;
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(reduced.shape[axis]);
  }
  return Reshape(reduced, shape);
}

Axes ReducedAxes(const Node& node, int rank) {
  const std::vector<int64_t> given =
      node.AxesFrom("axes", 1, rank).value_or(std::vector<int64_t>());
  if (given.empty()) return AxisRange(0, node.Flag("noop_with_empty_axes") ? 0 : rank);
  Axes axes;
  for (const int64_t axis : given) axes.push_back(AxisIn(axis, rank));
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

// With kFloats, integers are computed in float64.
template <Array (*kFunction)(const Array&, const Axes&), Types kTypes = Types::kNumbers>
Array Reduction(const Node& node) {
  const Array x = node.Input(0, kTypes == Types::kAny ? kTypes : Types::kNumbers);
  const Axes axes = ReducedAxes(node, x.rank());
  const bool widens = kTypes == Types::kFloats && !IsFloat(x.type);
  return DropAxes(node, CastTo(kFunction(widens ? CastTo(x, DType::kFloat64) : x, axes), x.type),
                  axes);
}

template <Reducer kReducer>
Array Plain(const Array& x, const Axes& axes) {
  return ReduceOver(x, axes, kReducer);
}

Array SumOf(const Array& x, const Axes& axes, const Graph::Body& term) {
  return ReduceOver(*x.builder, x.shape, axes, Reducer::kSum, term);
}

Array Mean(const Array& x, const Axes& axes) { return MeanOver(*x.builder, x.shape, axes, x); }

Array L1(const Array& x, const Axes& axes) {
  return SumOf(x, axes, [&](const Indices& i) { return Abs(x(i)); });
}

Array SumSquare(const Array& x, const Axes& axes) {
  return SumOf(x, axes, [&](const Indices& i) { return x(i) * x(i); });
}

Array L2(const Array& x, const Axes& axes) { return Each(SumSquare(x, axes), Sqrt); }
Array LogSum(const Array& x, const Axes& axes) { return Each(SumOf(x, axes, x), Log); }

Array LogSumExp(const Array& x, const Axes& axes) {
  // Taking away an infinite maximum would give NaN.
  const Array shift = Each(ReduceOver(x, axes, Reducer::kMax), [](const Expr& top) {
    return Select(Less(Abs(top), Like(top, INFINITY)), top, Like(top, 0));
  });
  const Array sums =
      SumOf(x, axes, [&](const Indices& i) { return Exp(x(i) - shift.Stretched(i)); });
  return Each(sums, shift, [](const Expr& sum, const Expr& top) { return Log(sum) + top; });
}

template <Reducer kBest>
Array ArgBest(const Node& node) {
  const Array x = node.Input(0);
  const int axis = AxisIn(node.Int("axis", 0), x.rank());
  const Reducer tie = node.Flag("select_last_index") ? Reducer::kMax : Reducer::kMin;
  Array positions = PositionOfBest(x, {axis}, kBest, tie);
  node.sizes().AtLeast(x.shape[axis], node.sizes().Min(ElementCount(positions.shape), 1), "axis ",
                       axis, " of ", x.shape, " is empty");
  return DropAxes(node, positions, {axis});
}

template <Reducer kReducer>
Array Cumulative(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  node.ScalarInput(1, Types::kIntegers);
  const int axis =
      AxisIn(node.AxesFrom("", 1, x.rank()).value_or(std::vector<int64_t>{0})[0], x.rank());
  const bool is_reversed = node.Flag("reverse");
  const auto term = [&](const Indices& i) {
    if (!node.Flag("exclusive")) return x(i);
    const Index source = i[axis] + (is_reversed ? 1 : -1);
    return Guard({is_reversed ? x.shape[axis] - 1 - source : source}, x(With(i, axis, source)),
                 Constant(IdentityOf(kReducer, x.type)));
  };
  return node.builder().Scan(x.shape, kReducer, term, ScanOrder{axis, is_reversed});
}

Values TopK(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  const int axis = AxisIn(node.Int("axis", -1), x.rank());
  const Index k = node.Has(1) ? node.KnownSize(1) : node.Int("k");
  const std::string problem =
      Join({"k is ", k, ", but axis ", axis, " of ", x.shape, " has ", x.shape[axis], " elements"});
  node.sizes().AtLeast(k, 0, problem);
  node.sizes().AtLeast(x.shape[axis], k, problem);
  const int last = x.rank() - 1;
  const Array rows = MoveAxis(x, axis, last);
  const auto key = [&](const Indices& i) {
    return node.Flag("largest", true) ? Not(SortKey(rows(i))) : SortKey(rows(i));
  };
  const Array positions = MoveAxis(node.builder().Sort(rows.shape, key, k), last, axis);
  return {
      node.builder().Map(positions.shape,
                         [&](const Indices& i) { return x.Gathered(i, {axis}, {positions(i)}); }),
      positions};
}

}  // namespace

Operators ReductionOperators() {
  constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", 1, "axis keepdims select_last_index", ArgBest<Reducer::kMax>},
      {"ArgMin", 1, "axis keepdims select_last_index", ArgBest<Reducer::kMin>},
      {"CumProd", 2, "exclusive reverse", Cumulative<Reducer::kProduct>},
      {"CumSum", 2, "exclusive reverse", Cumulative<Reducer::kSum>},
      {"ReduceL1", 2, kReduce, Reduction<L1>},
      {"ReduceL2", 2, kReduce, Reduction<L2, Types::kFloats>},
      {"ReduceLogSum", 2, kReduce, Reduction<LogSum, Types::kFloats>},
      {"ReduceLogSumExp", 2, kReduce, Reduction<LogSumExp, Types::kFloats>},
      {"ReduceMax", 2, kReduce, Reduction<Plain<Reducer::kMax>, Types::kAny>},
      {"ReduceMean", 2, kReduce, Reduction<Mean, Types::kFloats>},
      {"ReduceMin", 2, kReduce, Reduction<Plain<Reducer::kMin>, Types::kAny>},
      {"ReduceProd", 2, kReduce, Reduction<Plain<Reducer::kProduct>>},
      {"ReduceSum", 2, kReduce, Reduction<Plain<Reducer::kSum>>},
      {"ReduceSumSquare", 2, kReduce, Reduction<SumSquare>},
      {"TopK", 2, "axis k largest sorted", TopK},
  };
}

}  // namespace hone::onnx
