#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/signal/fourier.h"

namespace hone::onnx {
namespace {

// It is at least 1 by its formula too, so it may be a divisor.
Index Positive(const Node& node, const Index& size, const char* name) {
  CheckedShape(node.sizes(), {size});
  node.sizes().AtLeast(size, 1, name, " is ", size, ", but must be at least 1");
  return Max(size, 1);
}

void RequireRealOrComplex(const Array& x) {
  const int64_t parts = Fixed(x.shape.back());
  Require(parts == 1 || parts == 2, "the input has the shape ", x.shape,
          ", but its last size must be 1 for real values or 2 for complex ones");
}

// Crops, or pads with zeros, the axis before the parts.
Array WithLength(const Array& x, const Index& length) {
  return Pad(x, {0, 0}, {length - x.shape[x.rank() - 2], 0}, Constant(x.type, 0));
}

// Half of a real signal's spectrum, with each bin also standing for its mirror image. The real part
// of its inverse transform is the signal.
Array WithMirrorImages(const Array& x, const Index& length) {
  const Array half = WithLength(x, length / 2 + 1);
  return x.builder->Map(half.shape, [&](const Indices& i) {
    const Expr bin = IndexValue(i[x.rank() - 2]);
    const Expr is_own_image = Or(Equal(bin, IndexValue(0)), Equal(bin + bin, IndexValue(length)));
    return half(i) * Select(is_own_image, Constant(x.type, 1), Constant(x.type, 2));
  });
}

Array Dft(const Node& node) {
  const Array input = node.Input(0, Types::kFloats);
  RequireRank(input, 2, kMaxRank, "the input");
  RequireRealOrComplex(input);
  if (node.Has(2)) node.ScalarInput(2, Types::kIntegers);
  const std::vector<int64_t> default_axes = {node.opset() < 20 ? 1 : -2};
  const int64_t given_axis = node.Has(2)
                                 ? node.AxesFrom("", 2, input.rank()).value_or(default_axes)[0]
                                 : node.Int("axis", default_axes[0]);
  const int axis = AxisIn(given_axis, input.rank());
  const int last = input.rank() - 2;
  Require(axis <= last, "axis ", given_axis, " holds the real and imaginary parts");
  const Array x = MoveAxis(input, axis, last);

  const bool is_inverse = node.Flag("inverse");
  const bool is_onesided = node.Flag("onesided");
  const bool gives_real = is_inverse && is_onesided;
  const Index implied = gives_real ? (x.shape[last] - 1) * 2 : x.shape[last];
  const Index length = Positive(node, node.Has(1) ? node.KnownSize(1) : implied, "the length");
  Array y = Fourier(WithLength(gives_real ? WithMirrorImages(x, length) : x, length),
                    {.bins = is_onesided && !is_inverse ? length / 2 + 1 : length,
                     .parts = gives_real ? 1 : 2,
                     .is_inverse = is_inverse});
  if (is_inverse) y = Each(y, [&](const Expr& sum) { return sum / IndexAs(sum.type(), length); });
  return MoveAxis(y, last, axis);
}

Array Stft(const Node& node) {
  Array x = node.Input(0, Types::kFloats);
  RequireRank(x, 2, 3, "the signal");
  if (x.rank() == 2) x = Reshape(x, Chain({x.shape, {1}}));  // as PyTorch exports it
  RequireRealOrComplex(x);
  const Index step = Positive(node, node.KnownSize(1), "frame_step");
  Index length = node.Has(3) ? node.KnownSize(3) : x.shape[1];
  if (node.Has(2)) {
    const Array window = node.InputLike(2, x);
    RequireRank(window, 1, 1, "the window");
    if (node.Has(3)) RequireShape(window, {length}, "the window");
    length = window.shape[0];
  }
  length = Positive(node, length, "the length of a frame");
  node.sizes().AtLeast(x.shape[1], length, "the signal ", x.shape, " is shorter than a frame of ",
                       length);
  const Shape shape = {x.shape[0], (x.shape[1] - length) / step + 1, length, x.shape[2]};
  const Array frames = node.builder().Map(shape, [&](const Indices& i) {
    const Expr sample = x({i[0], i[1] * step + i[2], i[3]});
    return node.Has(2) ? sample * node.Input(2)({i[2]}) : sample;
  });
  return Fourier(frames, {node.Flag("onesided", true) ? length / 2 + 1 : length});
}

Array MelWeightMatrix(const Node& node) {
  const Index bands = CheckedShape(node.sizes(), {node.KnownSize(0)})[0];
  const Index length = CheckedShape(node.sizes(), {node.KnownSize(1)})[0];
  const auto number = [](double value) { return Constant(DType::kFloat64, value); };
  const auto input = [&](int k, Types types) {
    return Cast(node.ScalarInput(k, types), DType::kFloat64);
  };
  // Mels are proportional to this logarithm.
  const Expr low = Log1p(input(3, Types::kFloats) / number(700));
  const Expr high = Log1p(input(4, Types::kFloats) / number(700));
  // The bins where the triangles start, peak and end.
  const Array corners = node.builder().Map({bands + 2}, [&](const Indices& i) {
    const Expr step = (high - low) / IndexAs(DType::kFloat64, bands + 2);
    const Expr hertz = number(700) * (Exp(low + step * IndexAs(DType::kFloat64, i[0])) - number(1));
    return Floor(IndexAs(DType::kFloat64, length + 1) * hertz / input(2, Types::kIntegers));
  });
  return node.builder().Map({length / 2 + 1, bands}, [&](const Indices& i) {
    const Expr bin = IndexAs(DType::kFloat64, i[0]);
    const Expr peak = corners({i[1] + 1});
    const Expr foot = Select(Less(bin, peak), corners({i[1]}), corners({i[1] + 2}));
    const Expr slope = Larger(number(0), (Abs(foot - peak) - Abs(bin - peak)) / Abs(foot - peak));
    return Cast(Select(Equal(bin, peak), number(1), slope),
                SupportedType(node.Int("output_datatype", 1)));
  });
}

}  // namespace

Operators SignalOperators() {
  return {
      {"DFT", 3, "axis inverse onesided", Dft},
      {"MelWeightMatrix", 5, "output_datatype", MelWeightMatrix, Operator::kKeepsTypes},
      {"STFT", 4, "onesided", Stft},
  };
}

}  // namespace hone::onnx
