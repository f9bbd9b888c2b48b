#include "compiler/onnx/ops/convolution.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// One input cell that a sample takes a share of, along one axis.
struct Tap {
  Expr position;
  Expr weight;
  Expr is_inside;
};

Tap TapAt(const Expr& cell, const Expr& weight, const Expr& size) {
  return {Cast(cell, DType::kInt64), weight, And(LessEqual(Like(cell, 0), cell), Less(cell, size))};
}

// The two cells around a place.
std::vector<Tap> LinearTaps(const Expr& place, const Expr& size) {
  const Expr one = Like(place, 1);
  const Expr left = Floor(place);
  return {TapAt(left, one - (place - left), size), TapAt(left + one, place - left, size)};
}

// One sample of `x`, which has zeros around it. `taps` are for its last axes, and `leading` holds
// the subscripts of the others.
Expr Interpolate(const Array& x, const Indices& leading,
                 const std::vector<std::vector<Tap>>& taps) {
  const std::vector<int> axes = AxisRange(static_cast<int>(leading.size()), x.rank());
  const Expr zero = Constant(x.type, 0);
  std::vector<Expr> positions(axes.size());
  const std::function<Expr(size_t)> sample = [&](size_t axis) {
    if (axis == axes.size()) return x.Gathered(Chain({leading, Indices(axis)}), axes, positions);
    Expr sum = zero;
    for (const Tap& tap : taps[axis]) {
      positions[axis] = tap.position;
      sum = sum + Select(tap.is_inside, sample(axis + 1) * tap.weight, zero);
    }
    return sum;
  };
  return sample(0);
}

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
    std::vector<Tap> taps;
    if (mode_ == "nearest") {
      taps = {TapAt(Folded(Apply(Op::kRoundEven, {x}), size), one, size)};
    } else {
      taps = mode_.ends_with("linear") ? LinearTaps(Folded(x, size), size) : CubicTaps(x, size);
    }
    if (padding_ == "zeros") return taps;
    for (Tap& tap : taps) tap.is_inside = Constant(DType::kBool, 1);
    return taps;
  }

 private:
  std::vector<Tap> CubicTaps(const Expr& x, const Expr& size) const {
    std::vector<Tap> taps;
    for (int offset = -1; offset <= 2; ++offset) {
      const Expr cell = Floor(x) + Like(x, offset);
      const Expr d = Abs(x - Floor(x) - Like(x, offset));
      const Expr weight =
          offset == 0 || offset == 1
              ? (d * Like(x, 1.25) - Like(x, 2.25)) * d * d + Like(x, 1)
              : (((d - Like(x, 5)) * d + Like(x, 8)) * d - Like(x, 4)) * Like(x, -0.75);
      taps.push_back(TapAt(Folded(cell, size), weight, size));
    }
    return taps;
  }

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
    std::vector<std::vector<Tap>> taps(spatial);
    for (int axis = 0; axis < spatial; ++axis) {
      // The grid gives the last axis first.
      const Expr coordinate = grid(Chain({Without(i, 1), {spatial - 1 - axis}}));
      taps[axis] = sampler.Taps(coordinate, x.shape[2 + axis]);
    }
    return Interpolate(x, Part(i, 0, 2), taps);
  });
}

// What each tap of a deformable window reads: [N, offset groups, channels, kernel..., places...].
Array DeformedColumns(const Node& node, const Array& x, const Window& window) {
  const int rank = window.rank();
  const int64_t groups = node.Count("offset_group", 1);
  node.sizes().Agree(x.shape[1] % groups, 0, x.shape[1], " channels do not divide into ", groups,
                     " offset groups");
  const Index channels = x.shape[1] / groups;
  const Index cells = ElementCount(window.kernel);
  const Array offsets = node.InputLike(2, x);
  RequireShape(offsets, Chain({{x.shape[0], cells * groups * rank}, window.output}), "the offset");
  if (node.Has(4)) {
    RequireShape(node.InputLike(4, x), Chain({{x.shape[0], cells * groups}, window.output}),
                 "the mask");
  }
  if (DependsOnSizes(x.shape)) RequireSomethingToIndex(offsets, Tail(x.shape, 2));
  const Shape shape = Chain({{x.shape[0], groups, channels}, window.kernel, window.output});
  return node.builder().Map(shape, [&](const Indices& i) {
    const Indices cell = Part(i, 3, 3 + rank);
    const Indices place = Tail(i, 3 + rank);
    const Index entry = i[1] * cells + Flatten(cell, window.kernel);
    const Indices regular = window.Cells(place, cell);
    std::vector<std::vector<Tap>> taps(rank);
    for (int axis = 0; axis < rank; ++axis) {
      const Expr offset = offsets(Chain({{i[0], entry * rank + axis}, place}));
      taps[axis] = LinearTaps(IndexAs(x.type, regular[axis] - window.before[axis]) + offset,
                              IndexAs(x.type, x.shape[2 + axis]));
    }
    const Expr sample = Interpolate(x, {i[0], i[1] * channels + i[2]}, taps);
    return node.Has(4) ? sample * node.Input(4)(Chain({{i[0], entry}, place})) : sample;
  });
}

Array DeformConv(const Node& node) {
  const auto [x, weights] = InputAndWeights(node);
  RequireRank(x, 3, 5, "the input");
  const int64_t groups = node.Count("group", 1);
  RequireChannels(x, weights, weights.shape[1] * groups);
  const Window window = SlideWindow(node, Tail(weights.shape, 2), Tail(x.shape, 2));
  const Index depth = ElementCount(Tail(weights.shape, 1));
  const Shape ones(window.rank(), 1);
  const Indices zeros(window.rank());
  const Array columns = Reshape(DeformedColumns(node, x, window),
                                Chain({{x.shape[0], depth * groups}, window.output}));
  return WithBias(node, 3,
                  Convolve(columns, Reshape(weights, Chain({{weights.shape[0], depth}, ones})),
                           groups, {ones, ones, ones, zeros, zeros, window.output}));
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
      {"DeformConv", 5, "dilations group kernel_shape offset_group pads strides", DeformConv},
      {"GridSample", 2, "align_corners mode padding_mode", GridSample},
  };
}

}  // namespace hone::onnx
