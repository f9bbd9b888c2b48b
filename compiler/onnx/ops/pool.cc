#include <algorithm>

#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/ops/window.h"

namespace hone::onnx {
namespace {

Array PoolInput(const Node& node, Types types) {
  Array x = node.Input(0, types);
  RequireRank(x, 3, kMaxRank, "the input");
  return x;
}

Shape KernelShape(const Node& node, const Array& x) {
  Require(node.Has("kernel_shape"), "the attribute kernel_shape is missing");
  return ToShape(node.Steps("kernel_shape", x.rank() - 2, 1));
}

// The windows over an input that is padded as far as they reach.
class Pool {
 public:
  Pool(const Node& node, const Array& x, const Expr& fill)
      : spatial_(Tail(x.shape, 2)), window_(SlideWindow(node, KernelShape(node, x), spatial_)) {
    Indices after;
    for (int axis = 0; axis < window_.rank(); ++axis) {
      const Index reach = (window_.output[axis] - 1) * window_.strides[axis] + window_.Span(axis);
      after.push_back(
          node.sizes().Max(window_.after[axis], reach - window_.before[axis] - spatial_[axis]));
    }
    padded_ = Pad(x, window_.before, after, fill);
  }

  // `term` gets the result's subscripts, the element in the window, and its place in the input.
  Array Reduce(Reducer reducer,
               const std::function<Expr(const Indices&, const Expr&, const Indices&)>& term) const {
    return padded_.builder->Reduce(
        Chain({Part(padded_.shape, 0, 2), window_.output}), window_.kernel, reducer,
        [&](const Indices& i, const Indices& taps) {
          const Indices cells = window_.Cells(Tail(i, 2), taps);
          return term(i, padded_(Chain({Part(i, 0, 2), cells})), Unpadded(cells));
        });
  }

  Array Reduce(Reducer reducer) const {
    return Reduce(reducer, [](const Indices&, const Expr& x, const Indices&) { return x; });
  }

  // Conditions for a place to be in the input, or also in its declared padding.
  Indices Inside(const Indices& place, bool with_padding) const {
    Indices conditions;
    for (int axis = 0; axis < window_.rank(); ++axis) {
      const Index beyond = with_padding ? window_.after[axis] : 0;
      if (!with_padding) conditions.push_back(place[axis]);
      conditions.push_back(spatial_[axis] + beyond - 1 - place[axis]);
    }
    return conditions;
  }

  // How many cells of each window are inside.
  Array Counts(bool with_padding) const {
    Builder& builder = *padded_.builder;
    const Indices cells =
        window_.Cells(AxesOf(window_.output), AxesOf(window_.kernel, window_.rank()));
    if (std::ranges::all_of(Inside(Unpadded(cells), with_padding), [&](const Index& condition) {
          return builder.sizes().Bounds(condition).min >= 0;
        })) {
      return Filled(builder, {}, IndexAs(padded_.type, ElementCount(window_.kernel)));
    }
    return builder.Reduce(window_.output, window_.kernel, Reducer::kSum,
                          [&](const Indices& i, const Indices& taps) {
                            return Guard(Inside(Unpadded(window_.Cells(i, taps)), with_padding),
                                         Constant(padded_.type, 1), Constant(padded_.type, 0));
                          });
  }

 private:
  Indices Unpadded(Indices cells) const {
    for (int axis = 0; axis < window_.rank(); ++axis)
      cells[axis] = cells[axis] - window_.before[axis];
    return cells;
  }

  Shape spatial_;
  Window window_;
  Array padded_;
};

Values MaxPool(const Node& node) {
  const Array x = PoolInput(node, Types::kNumbers);
  const Pool pool(node, x, Constant(Scalar::Lowest(x.type)));
  const Array largest = pool.Reduce(Reducer::kMax);
  if (!node.Wants(1)) return {largest};

  const Shape spatial = Tail(x.shape, 2);
  const Expr none = IndexValue(ElementCount(x.shape));
  const Array first =
      pool.Reduce(Reducer::kMin, [&](const Indices& i, const Expr& cell, const Indices& place) {
        const Expr position = IndexValue(Flatten(Chain({Part(i, 0, 2), place}), x.shape));
        const Expr wins = Or(Equal(cell, largest(i)), IsNan(cell));
        return Guard(pool.Inside(place, false), Select(wins, position, none), none);
      });
  if (!node.Flag("storage_order")) return {largest, first};
  return {largest, Each(first, [&](Expr rest) {
            Expr column_major = IndexValue(0);
            for (size_t axis = spatial.size(); axis-- > 0;) {
              const Expr extent = IndexValue(spatial[axis]);
              column_major = column_major * extent + Apply(Op::kRem, {rest, extent});
              rest = rest / extent;
            }
            return rest * IndexValue(ElementCount(spatial)) + column_major;
          })};
}

Array AveragePool(const Node& node) {
  const Array x = PoolInput(node, Types::kFloats);
  const Pool pool(node, x, Constant(x.type, 0));
  const Array sums = pool.Reduce(Reducer::kSum);
  return Each(Op::kDiv, sums, pool.Counts(node.Flag("count_include_pad")));
}

// The p-norm, where `sum` adds up the powers.
Array Norm(const Node& node, const std::function<Array(const Array&)>& sum) {
  const int64_t p = node.Count("p", 2);
  const Array powers = Each(PoolInput(node, Types::kFloats),
                            [&](const Expr& x) { return Power(Abs(x), static_cast<double>(p)); });
  return Each(sum(powers), [&](const Expr& total) { return Root(total, p); });
}

Array LpPool(const Node& node) {
  return Norm(node, [&](const Array& x) {
    return Pool(node, x, Constant(x.type, 0)).Reduce(Reducer::kSum);
  });
}

Array GlobalAveragePool(const Node& node) {
  const Array x = PoolInput(node, Types::kFloats);
  return MeanOver(node.builder(), x.shape, AxisRange(2, x.rank()), x);
}

Array GlobalMaxPool(const Node& node) {
  const Array x = PoolInput(node, Types::kFloats);
  return ReduceOver(x, AxisRange(2, x.rank()), Reducer::kMax);
}

Array GlobalLpPool(const Node& node) {
  return Norm(node,
              [](const Array& x) { return ReduceOver(x, AxisRange(2, x.rank()), Reducer::kSum); });
}

// The indices are row-major positions in the result, also where output_shape gives its shape.
Array MaxUnpool(const Node& node) {
  const Array x = PoolInput(node, Types::kFloats);
  const Array positions = node.Input(1, Types::kIntegers);
  RequireShape(positions, x.shape, "the indices");
  const Window window = ReadWindow(node, KernelShape(node, x));
  Shape shape = Part(x.shape, 0, 2);
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape.push_back((x.shape[2 + axis] - 1) * window.strides[axis] + window.kernel[axis] -
                    window.before[axis] - window.after[axis]);
  }
  if (node.Has(2)) shape = node.KnownShape(2);
  Require(shape.size() == x.rank(), "the output shape ", shape, " does not fit ", x.shape);
  const Array zeros = Filled(node.builder(), shape, Constant(x.type, 0));
  RequireSomethingToIndex(positions, {ElementCount(shape)});
  return node.builder().Scatter(
      zeros, x.shape, Reducer::kReplace,
      [&](const Indices& i) { return CheckedOffset(positions(i), ElementCount(shape)); }, x);
}

}  // namespace

Operators PoolOperators() {
  return {
      {"AveragePool", 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       AveragePool},
      {"GlobalAveragePool", 1, "", GlobalAveragePool},
      {"GlobalLpPool", 1, "p", GlobalLpPool},
      {"GlobalMaxPool", 1, "", GlobalMaxPool},
      {"LpPool", 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", LpPool},
      {"MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       MaxPool},
      {"MaxUnpool", 3, "kernel_shape pads strides", MaxUnpool},
  };
}

}  // namespace hone::onnx
