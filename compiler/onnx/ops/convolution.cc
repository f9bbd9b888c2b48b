#include "compiler/onnx/ops/convolution.h"

#include <algorithm>
#include <numeric>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {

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

Array WithBias(const Node& node, int input, const Array& y) {
  if (!node.Has(input)) return y;
  const Array bias = node.InputLike(input, y);
  RequireShape(bias, {y.shape[1]}, "the bias");
  return node.builder().Map(y.shape, [&](const Indices& i) { return y(i) + bias({i[1]}); });
}

static void CheckOperands(const Node& node, const Array& x, const Array& weights) {
  RequireRank(x, 3, kMaxRank, "the input");
  RequireRank(weights, x.rank(), x.rank(), "the weight");
  Require(Fixed(weights.shape)[0] % node.Count("group", 1) == 0, "the weight ", weights.shape,
          " does not divide into ", node.Count("group", 1), " groups");
}

std::pair<Array, Array> InputAndWeights(const Node& node) {
  const Array x = node.Input(0, Types::kFloats);
  const Array weights = node.InputLike(1, x);
  CheckOperands(node, x, weights);
  return {x, weights};
}

Array ConvolveAsNodeSays(const Node& node, const Array& x, const Array& weights) {
  CheckOperands(node, x, weights);
  const int64_t groups = node.Count("group", 1);
  RequireChannels(x, weights, weights.shape[1] * groups);
  const Window window = SlideWindow(node, Tail(weights.shape, 2), Tail(x.shape, 2));
  return Convolve(x, weights, groups, window);
}

void RequireChannels(const Array& x, const Array& weights, const Index& channels) {
  x.sizes().Agree(x.shape[1], channels, "the input ", x.shape, " has ", x.shape[1],
                  " channels, but the weight ", weights.shape, " takes ", channels);
}

namespace {

Array Conv(const Node& node) {
  const Array x = node.Input(0, Types::kFloats);
  return WithBias(node, 2, ConvolveAsNodeSays(node, x, node.InputLike(1, x)));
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

// Along an axis of a transposed convolution, tap t takes input q to output q * stride + t *
// dilation. Taps that are a `period` apart reach the same outputs, so each such phase is a plain
// convolution.
struct Phases {
  Phases(const Window& window, int axis)
      : taps(Fixed(window.kernel[axis])),
        stride(Fixed(window.strides[axis])),
        dilation(Fixed(window.dilations[axis])),
        spacing(std::gcd(stride, dilation)),
        period(stride / spacing),
        count(std::min(period, taps)),
        first(Min(CeilDiv(window.before[axis] - (count - 1) * dilation, stride),
                  window.before[axis] / stride)),
        places((window.before[axis] + window.output[axis] - 1) / stride + 1 - first) {
    while (inverse * (dilation / spacing) % period != 1 % period) ++inverse;
  }

  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t spacing;  // of the outputs that any tap reaches
  int64_t period;
  int64_t count;        // of the phases that have a tap
  int64_t inverse = 1;  // of dilation / spacing, modulo the period
  // Place m of phase r is output m * stride + r * dilation. These are the first m, and the number
  // of them, that remain after the pads crop the output.
  Index first;
  Index places;
};

// [N, groups, phases..., outputs, places...] for the `counts` phases from `starts` on, as the
// channels of one convolution. Phases with one tap more go in another: to make up the difference
// with zero weights would spread a NaN or an infinity to outputs that it does not reach.
Array ConvolvePhases(const Array& x, const Array& weights, int64_t groups,
                     const std::vector<Phases>& axes, const Indices& starts, const Shape& counts) {
  const int rank = static_cast<int>(axes.size());
  Window plain{.strides = Indices(rank, 1)};
  for (int axis = 0; axis < rank; ++axis) {
    const Phases& phases = axes[axis];
    const int64_t longer = phases.taps % phases.period;
    if (starts[axis] == 0 && longer > 0 && longer < Fixed(counts[axis])) {
      const auto part = [&](const Index& start, const Index& count) {
        return ConvolvePhases(x, weights, groups, axes, With(starts, axis, start),
                              With(counts, axis, count));
      };
      return Concat({part(0, longer), part(longer, counts[axis] - longer)}, 2 + axis);
    }
    plain.kernel.push_back(CeilDiv(phases.taps - starts[axis], phases.period));
    plain.dilations.emplace_back(phases.dilation / phases.spacing);
    plain.before.push_back(plain.Span(axis) - 1 - phases.first);
    plain.after.push_back(phases.first + phases.places - x.shape[2 + axis]);
    plain.output.push_back(phases.places);
  }
  const Index inputs = weights.shape[0] / groups;
  const Shape channels = Chain({{groups}, counts, {weights.shape[1]}});
  const Array by_phase =
      View(weights, Chain({channels, {inputs}, plain.kernel}), [&](const Indices& i) {
        Indices source = {i[0] * inputs + i[rank + 2], i[rank + 1]};
        for (int axis = 0; axis < rank; ++axis) {
          const Index back = plain.kernel[axis] - 1 - i[rank + 3 + axis];
          source.push_back(back * axes[axis].period + starts[axis] + i[1 + axis]);
        }
        return source;
      });
  const Array sums = Convolve(
      x, Reshape(by_phase, Chain({{ElementCount(channels), inputs}, plain.kernel})), groups, plain);
  return Reshape(sums, Chain({{x.shape[0]}, channels, plain.output}));
}

Array ConvTranspose(const Node& node) {
  const auto [x, weights] = InputAndWeights(node);
  RequireChannels(x, weights, weights.shape[0]);
  const Window window = TransposedWindow(node, Tail(weights.shape, 2), Tail(x.shape, 2));
  const int rank = window.rank();
  const int64_t groups = node.Count("group", 1);
  std::vector<Phases> axes;
  Shape counts;
  for (int axis = 0; axis < rank; ++axis) {
    counts.emplace_back(axes.emplace_back(window, axis).count);
    node.builder().Spend(axes.back().inverse);
  }
  const Array sums = ConvolvePhases(x, weights, groups, axes, Indices(rank), counts);

  const Index& outputs = weights.shape[1];
  const Shape shape = Chain({{x.shape[0], outputs * groups}, window.output});
  return WithBias(node, 2, node.builder().Map(shape, [&](const Indices& i) {
    if (sums.empty()) return Constant(x.type, 0);
    Indices phase;
    Indices place;
    Indices is_reached;
    for (int axis = 0; axis < rank; ++axis) {
      const Phases& phases = axes[axis];
      const Index cell = i[2 + axis] + window.before[axis] - phases.first * phases.stride;
      phase.push_back(cell / phases.spacing * phases.inverse % phases.period);
      const Index shift = phases.dilation == 1 ? 0 : phase.back() * phases.dilation;
      place.push_back((cell - shift) / phases.stride);
      is_reached.insert(is_reached.end(),
                        {-(cell % phases.spacing), phases.count - 1 - phase.back()});
    }
    return Guard(is_reached, sums(Chain({{i[0], i[1] / outputs}, phase, {i[1] % outputs}, place})),
                 Constant(x.type, 0));
  }));
}

// Sums blocks [N, C * kernel cells, places] back into an image.
Array Col2Im(const Node& node) {
  const Array blocks = node.Input(0, Types::kNumbers);
  RequireRank(blocks, 3, 3, "the input");
  const Shape image = node.KnownShape(1);
  const Shape kernel = node.KnownShape(2);
  Require(kernel.size() == image.size(), "the block ", kernel, " and the image ", image,
          " differ in rank");
  const Window window = SlideWindow(node, kernel, image);
  const Shape leading = {blocks.shape[0], blocks.shape[1] / Max(ElementCount(kernel), 1)};
  const Array cells = Reshape(blocks, Chain({leading, kernel, window.output}));
  // Where blocks overlap, only every stride-th tap reaches a cell. So cells are summed by phase.
  const int rank = window.rank();
  Shape periods;
  Shape lengths;
  Shape taps;
  for (int axis = 0; axis < rank; ++axis) {
    const bool overlaps =
        window.dilations[axis] == 1 && (kernel[axis] - window.strides[axis]).range().min >= 0;
    periods.push_back(overlaps ? window.strides[axis] : 1);
    lengths.push_back(CeilDiv(window.before[axis] % periods[axis] + image[axis], periods[axis]));
    taps.push_back(CeilDiv(kernel[axis], periods[axis]));
  }
  const Array sums = node.builder().Reduce(
      Chain({leading, periods, lengths}), taps, Reducer::kSum,
      [&](const Indices& i, const Indices& k) {
        Indices source = Chain({Part(i, 0, 2), Indices(2 * rank)});
        Indices conditions;
        for (int axis = 0; axis < rank; ++axis) {
          const Index tap = k[axis] * periods[axis] + i[2 + axis];
          const Index cell =
              (i[2 + rank + axis] + window.before[axis] / periods[axis]) * periods[axis] +
              i[2 + axis];
          const Index start = cell - tap * window.dilations[axis];
          const Index place = start / window.strides[axis];
          source[2 + axis] = tap;
          source[2 + rank + axis] = place;
          conditions.insert(conditions.end(),
                            {kernel[axis] - 1 - tap, place, window.output[axis] - 1 - place,
                             -(start % window.strides[axis])});
        }
        return Guard(conditions, cells(source), Constant(blocks.type, 0));
      });
  return View(sums, Chain({leading, image}), [&](const Indices& i) {
    Indices source = Chain({Part(i, 0, 2), Indices(2 * rank)});
    for (int axis = 0; axis < rank; ++axis) {
      const Index cell = i[2 + axis] + window.before[axis] % periods[axis];
      source[2 + axis] = cell % periods[axis];
      source[2 + rank + axis] = cell / periods[axis];
    }
    return source;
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
