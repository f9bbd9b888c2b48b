#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// One input cell that a sample takes a share of, along one axis.
struct Tap {
  Expr position;
  Expr weight;
  Expr is_inside;
};

class Sampler {
 public:
  explicit Sampler(const Node& node)
      : mode_(node.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(node.Choice("padding_mode", {"zeros", "border", "reflection"})),
        aligns_corners_(node.Flag("align_corners")) {}

  // `coordinate` runs from -1 to 1 across the axis.
  std::vector<Tap> Taps(const Expr& coordinate, const Index& extent) const {
    const Expr size = IndexAs(coordinate.type(), extent);
    const Expr one = Like(size, 1);
    const Expr half = Like(size, 0.5);
    const Expr x = aligns_corners_ ? (coordinate + one) * half * (size - one)
                                   : ((coordinate + one) * size - one) * half;
    const auto tap = [&](const Expr& cell, const Expr& weight) {
      return Tap{Cast(cell, DType::kInt64), weight,
                 padding_ == "zeros" ? And(LessEqual(Like(x, 0), cell), Less(cell, size))
                                     : Constant(DType::kBool, 1)};
    };
    if (mode_ == "nearest") return {tap(Folded(Apply(Op::kRoundEven, {x}), size), one)};
    if (mode_.ends_with("linear")) {
      const Expr folded = Folded(x, size);
      const Expr left = Floor(folded);
      return {tap(left, one - (folded - left)), tap(left + one, folded - left)};
    }
    std::vector<Tap> taps;
    for (int offset = -1; offset <= 2; ++offset) {
      const Expr cell = Floor(x) + Like(x, offset);
      const Expr d = Abs(x - Floor(x) - Like(x, offset));
      const Expr weight =
          offset == 0 || offset == 1
              ? (d * Like(x, 1.25) - Like(x, 2.25)) * d * d + one
              : (((d - Like(x, 5)) * d + Like(x, 8)) * d - Like(x, 4)) * Like(x, -0.75);
      taps.push_back(tap(Folded(cell, size), weight));
    }
    return taps;
  }

 private:
  // Brings a place back into the axis, unless the padding is zeros.
  Expr Folded(Expr x, const Expr& size) const {
    if (padding_ == "zeros") return x;
    const Expr last = size - Like(x, 1);
    if (padding_ == "reflection") {
      const Expr edge = Like(x, aligns_corners_ ? 0 : -0.5);
      const Expr span = aligns_corners_ ? Larger(last, Like(x, 1)) : size;
      const Expr period = span + span;
      const Expr distance = Abs(x - edge);
      x = edge + span - Abs(distance - Floor(distance / period) * period - span);
    }
    return Smaller(Larger(x, Like(x, 0)), last);
  }

  std::string_view mode_;
  std::string_view padding_;
  bool aligns_corners_;
};

Array GridSample(const Node& node) {
  const Array x = node.Input(0, Types::kFloats);
  const Array grid = CastTo(node.Input(1, Types::kFloats), x.type);
  RequireRank(x, 3, 5, "the input");
  RequireRank(grid, x.rank(), x.rank(), "the grid");
  const int spatial = x.rank() - 2;
  const Shape places = Part(grid.shape, 1, spatial + 1);
  RequireShape(grid, Chain({{x.shape[0]}, places, {spatial}}), "the grid");
  if (DependsOnSizes(x.shape)) RequireSomethingToIndex(grid, Tail(x.shape, 2));
  const Sampler sampler(node);
  return node.builder().Map(Chain({Part(x.shape, 0, 2), places}), [&](const Indices& i) {
    std::vector<Expr> positions(spatial);
    const std::function<Expr(int)> sample = [&](int axis) {
      if (axis == spatial) return x.Gathered(i, AxisRange(2, x.rank()), positions);
      // The grid gives the last axis first.
      const Expr coordinate = grid(Chain({Without(i, 1), {spatial - 1 - axis}}));
      const Expr zero = Constant(x.type, 0);
      Expr sum = zero;
      for (const Tap& tap : sampler.Taps(coordinate, x.shape[2 + axis])) {
        positions[axis] = tap.position;
        sum = sum + Select(tap.is_inside, sample(axis + 1) * tap.weight, zero);
      }
      return sum;
    };
    return sample(0);
  });
}

Array AffineGrid(const Node& node) {
  const Array theta = node.Input(0, Types::kFloats);
  const Shape size = node.KnownShape(1);
  Require(size.size() == 4 || size.size() == 5, "the size ", size, " must have 4 or 5 values");
  const int spatial = static_cast<int>(size.size()) - 2;
  RequireShape(theta, {size[0], spatial, spatial + 1}, "theta");
  return node.builder().Map(Chain({Without(size, 1), {spatial}}), [&](const Indices& i) {
    Expr sum = theta({i[0], i.back(), spatial});
    for (int axis = 0; axis < spatial; ++axis) {
      const Index& extent = size[2 + axis];
      const Index span = node.Flag("align_corners") ? Max(extent - 1, 1) : extent;
      const Expr coordinate =
          IndexAs(theta.type, i[1 + axis] * 2 + 1 - extent) / IndexAs(theta.type, span);
      sum = sum + theta({i[0], i.back(), spatial - 1 - axis}) * coordinate;
    }
    return sum;
  });
}

}  // namespace

Operators SamplingOperators() {
  return {
      {"AffineGrid", 2, "align_corners", AffineGrid},
      {"GridSample", 2, "align_corners mode padding_mode", GridSample},
  };
}

}  // namespace hone::onnx
