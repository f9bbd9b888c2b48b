#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/ops/window.h"

namespace hone::onnx {
namespace {

// `weights` is [M, C / groups, kernel...].
Array Convolve(const Array& x, const Array& weights, const Index& groups, const Window& window) {
  const Array padded = Pad(x, window.before, window.after, Constant(x.type, 0));
  const Index& inputs = weights.shape[1];
  const Index outputs = weights.shape[0] / groups;
  const bool is_grouped = groups != 1;
  const Shape channels = is_grouped ? Shape{groups, outputs} : Shape{outputs};
  const int first_place = is_grouped ? 3 : 2;
  const Array sums =
      x.builder->Reduce(Chain({{x.shape[0]}, channels, window.output}), Tail(weights.shape, 1),
                        Reducer::kSum, [&](const Indices& i, const Indices& k) {
                          const Index group = is_grouped ? i[1] : 0;
                          const Indices cells = window.Cells(Tail(i, first_place), Tail(k, 1));
                          return padded(Chain({{i[0], group * inputs + k[0]}, cells})) *
                                 weights(Chain({{group * outputs + i[first_place - 1]}, k}));
                        });
  return Reshape(sums, Chain({{x.shape[0], weights.shape[0]}, window.output}));
}

Array WithBias(const Node& node, const Array& y) {
  if (!node.Has(2)) return y;
  const Array bias = node.InputLike(2, y);
  RequireShape(bias, {y.shape[1]}, "the bias");
  return node.builder().Map(y.shape, [&](const Indices& i) { return y(i) + bias({i[1]}); });
}

std::pair<Array, Array> InputAndWeights(const Node& node) {
  const Array x = node.Input(0, Types::kFloats);
  const Array weights = node.InputLike(1, x);
  RequireRank(x, 3, kMaxRank, "the input");
  RequireRank(weights, x.rank(), x.rank(), "the weight");
  Require(Fixed(weights.shape)[0] % node.Count("group", 1) == 0, "the weight ", weights.shape,
          " does not divide into ", node.Count("group", 1), " groups");
  return {x, weights};
}

void RequireChannels(const Array& x, const Array& weights, const Index& channels) {
  x.sizes().Agree(x.shape[1], channels, "the input ", x.shape, " has ", x.shape[1],
                  " channels, but the weight ", weights.shape, " takes ", channels);
}

Array Conv(const Node& node) {
  const auto [x, weights] = InputAndWeights(node);
  const int64_t groups = node.Count("group", 1);
  RequireChannels(x, weights, weights.shape[1] * groups);
  const Window window = SlideWindow(node, Tail(weights.shape, 2), Tail(x.shape, 2));
  return WithBias(node, Convolve(x, weights, groups, window));
}

// Its pads crop the result.
Window TransposedWindow(const Node& node, const Shape& kernel, const Shape& spatial) {
  Window window = ReadWindow(node, kernel);
  const std::vector<int64_t> extra = node.Steps("output_padding", window.rank(), 0);
  Shape wanted = ToShape(node.Ints("output_shape"));
  if (wanted.size() == window.rank() + 2) wanted = Tail(wanted, 2);
  Require(wanted.empty() || wanted.size() == window.rank(), "the attribute output_shape is ",
          wanted, ", but must have ", window.rank(), " values");
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Index& stride = window.strides[axis];
    const Index full = (spatial[axis] - 1) * stride + window.Span(axis) + extra[axis];
    Index size = full - window.before[axis] - window.after[axis];
    if (!wanted.empty() || AutoPad(node).starts_with("SAME")) {
      size = wanted.empty() ? spatial[axis] * stride : wanted[axis];
      SplitPadding(window, axis, node.sizes().Max(full - size, 0), AutoPad(node) == "SAME_UPPER");
    }
    node.sizes().AtLeast(size, 1, "the pads leave nothing of the result");
    window.output.push_back(size);
  }
  return window;
}

// Output cell q * stride + r gets the taps r, r + stride, ... from the inputs q, q - 1, .... So
// each phase r is a plain convolution, and the phases become channels of one.
Array ConvTranspose(const Node& node) {
  const auto [x, weights] = InputAndWeights(node);
  RequireChannels(x, weights, weights.shape[0]);
  const Window window = TransposedWindow(node, Tail(weights.shape, 2), Tail(x.shape, 2));
  const int rank = window.rank();
  const int64_t groups = node.Count("group", 1);
  const Index inputs = weights.shape[0] / groups;
  const Index& outputs = weights.shape[1];

  Window plain{.strides = Indices(rank, 1)};
  for (int axis = 0; axis < rank; ++axis) {
    const Index& stride = window.strides[axis];
    plain.dilations.push_back(stride == 1 ? window.dilations[axis] : 1);
    plain.kernel.push_back(stride == 1 ? window.kernel[axis] : CeilDiv(window.Span(axis), stride));
    const Index first = window.before[axis] / stride;
    const Index last = (window.before[axis] + window.output[axis] - 1) / stride;
    plain.before.push_back(plain.Span(axis) - 1 - first);
    plain.after.push_back(last + 1 - x.shape[2 + axis]);
    plain.output.push_back(last + 1 - first);
  }

  const Shape channels = Chain({{groups}, window.strides, {outputs}});
  const Array by_phase =
      node.builder().Map(Chain({channels, {inputs}, plain.kernel}), [&](const Indices& i) {
        Indices source = {i[0] * inputs + i[rank + 2], i[rank + 1]};
        Indices conditions;
        for (int axis = 0; axis < rank; ++axis) {
          const Index back = (plain.kernel[axis] - 1 - i[rank + 3 + axis]) * plain.dilations[axis];
          const Index offset = back * window.strides[axis] + i[1 + axis];
          const Index& dilation = window.dilations[axis];
          source.push_back(offset / dilation);
          conditions.insert(conditions.end(),
                            {window.Span(axis) - 1 - offset, -(offset % dilation)});
        }
        return Guard(conditions, weights(source), Constant(x.type, 0));
      });
  const Array phases = Convolve(
      x, Reshape(by_phase, Chain({{ElementCount(channels), inputs}, plain.kernel})), groups, plain);

  const Shape shape = Chain({{x.shape[0], outputs * groups}, window.output});
  return WithBias(node, View(phases, shape, [&](const Indices& i) {
                    Indices phase;
                    Indices place;
                    for (int axis = 0; axis < rank; ++axis) {
                      const Index& stride = window.strides[axis];
                      const Index cell = i[2 + axis] + window.before[axis] % stride;
                      phase.push_back(cell % stride);
                      place.push_back(cell / stride);
                    }
                    const Indices channel = Chain({{i[1] / outputs}, phase, {i[1] % outputs}});
                    return Chain({{i[0], Flatten(channel, channels)}, place});
                  }));
}

// Sums blocks [N, C * kernel cells, places] back into an image.
Array Col2Im(const Node& node) {
  const Array blocks = node.Input(0, Types::kNumbers);
  RequireRank(blocks, 3, 3, "the input");
  const Shape image = node.KnownShape(1);
  const Shape kernel = ToShape(node.KnownInts(2));
  Require(kernel.size() == image.size(), "the block ", kernel, " and the image ", image,
          " differ in rank");
  const Window window = SlideWindow(node, kernel, image);
  const Shape leading = {blocks.shape[0], blocks.shape[1] / ElementCount(kernel)};
  const Array cells = Reshape(blocks, Chain({leading, kernel, window.output}));
  return node.builder().Reduce(
      Chain({leading, image}), kernel, Reducer::kSum, [&](const Indices& i, const Indices& taps) {
        Indices places;
        Indices conditions;
        for (int axis = 0; axis < window.rank(); ++axis) {
          const Index start =
              i[2 + axis] + window.before[axis] - taps[axis] * window.dilations[axis];
          places.push_back(start / window.strides[axis]);
          conditions.insert(conditions.end(), {start, window.output[axis] - 1 - places.back(),
                                               -(start % window.strides[axis])});
        }
        return Guard(conditions, cells(Chain({Part(i, 0, 2), taps, places})),
                     Constant(blocks.type, 0));
      });
}

}  // namespace

Operators ConvolutionOperators() {
  return {
      {"Col2Im", 3, "dilations pads strides", Col2Im},
      {"Conv", 3, "auto_pad dilations group kernel_shape pads strides", Conv},
      {"ConvTranspose", 3,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       ConvTranspose},
  };
}

}  // namespace hone::onnx
