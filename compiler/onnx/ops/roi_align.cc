#include <cmath>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// Where the bins of each region take their samples, along the height or the width.
struct AxisSamples {
  Array counts;  // [regions]: the samples in each bin
  Index most;    // of the counts
  // [regions, bins, most, 2]: the two cells around each sample. A sample outside the image has
  // weights of 0. Beyond its count, a region repeats its last sample.
  Array cells;
  Array weights;
};

bool IsHalfPixel(const Node& node) {
  constexpr std::string_view kAttribute = "coordinate_transformation_mode";
  if (!node.Has(kAttribute)) return node.opset() >= 16;
  return node.Choice(kAttribute, {"half_pixel", "output_half_pixel"}) == "half_pixel";
}

// `side` is the column of `rois` that has the start on this axis.
AxisSamples SamplesAlong(const Node& node, const Array& rois, int side, int64_t bins,
                         const Index& extent) {
  Builder& builder = node.builder();
  const Expr zero = Constant(rois.type, 0);
  const Expr one = Like(zero, 1);
  const auto edge = [&](const Index& region, int column) {
    const Expr scaled = rois({region, column}) * Like(zero, node.Float("spatial_scale", 1));
    return IsHalfPixel(node) ? scaled - Like(zero, 0.5) : scaled;
  };
  const auto bin_size = [&](const Index& region) {
    const Expr size = edge(region, side + 2) - edge(region, side);
    return (IsHalfPixel(node) ? size : Larger(size, one)) / IndexAs(rois.type, bins);
  };

  const bool is_adaptive = node.Int("sampling_ratio", 0) == 0;
  Index most = is_adaptive ? 1 : node.Count("sampling_ratio");
  const Array counts = builder.Map({rois.shape[0]}, [&](const Indices& i) {
    if (!is_adaptive) return IndexValue(most);
    return Larger(Cast(Apply(Op::kCeil, {bin_size(i[0])}), DType::kInt64), IndexValue(0));
  });
  if (is_adaptive) {
    const Array largest = Each(ReduceOver(counts, {0}, Reducer::kMax),
                               [](const Expr& count) { return Larger(count, IndexValue(1)); });
    most = node.sizes().Max(builder.ElementIndices(largest, ExpectedExtent(2))[0], 1);
  }

  const Array places = builder.Map({rois.shape[0], bins, most}, [&](const Indices& i) {
    const Expr count = Cast(counts({i[0]}), rois.type);
    const Expr sample = Smaller(IndexAs(rois.type, i[2]), count - one) + Like(zero, 0.5);
    const Expr size = bin_size(i[0]);
    const Expr place = edge(i[0], side) + IndexAs(rois.type, i[1]) * size + sample * size / count;
    return Select(Less(zero, count), place, Like(zero, -INFINITY));
  });
  const Expr size = IndexAs(rois.type, extent);
  const auto clamped = [&](const Expr& place) { return Smaller(Larger(place, zero), size - one); };
  const Shape shape = {rois.shape[0], bins, most, 2};
  const Array cells = builder.Map(shape, [&](const Indices& i) {
    return Cast(clamped(places(Without(i, 3))), DType::kInt64) + IndexValue(i[3]);
  });
  const Array weights = builder.Map(shape, [&](const Indices& i) {
    const Expr place = places(Without(i, 3));
    const Expr fraction = clamped(place) - Floor(clamped(place));
    const Expr weight = Select(Equal(IndexValue(i[3]), IndexValue(0)), one - fraction, fraction);
    return Select(And(LessEqual(-one, place), LessEqual(place, size)), weight, zero);
  });
  return {counts, most, cells, weights};
}

Array RoiAlign(const Node& node) {
  const Array x = node.Input(0, Types::kFloats);
  const Array rois = node.InputLike(1, x);
  const Array images = node.Input(2, Types::kIntegers);
  RequireRank(x, 4, 4, "the input");
  RequireRank(rois, 2, 2, "rois");
  RequireShape(rois, {rois.shape[0], 4}, "rois");
  RequireShape(images, {rois.shape[0]}, "batch_indices");
  RequireSomethingToIndex(images, Without(x.shape, 1));
  const bool is_mean = node.Choice("mode", {"avg", "max"}) == "avg";
  const int64_t height = node.Count("output_height", 1);
  const int64_t width = node.Count("output_width", 1);
  const AxisSamples rows = SamplesAlong(node, rois, 1, height, x.shape[2]);
  const AxisSamples columns = SamplesAlong(node, rois, 0, width, x.shape[3]);
  const Array image = Each(images, [&](const Expr& id) { return CheckedOffset(id, x.shape[0]); });

  const Expr zero = Constant(x.type, 0);
  // As in ONNX Runtime and ONNX's tests, the maximum is over the weighted cells, not their sums.
  const Array pooled = node.builder().Reduce(
      {rois.shape[0], x.shape[1], height, width}, {rows.most, 2, columns.most, 2},
      is_mean ? Reducer::kSum : Reducer::kMax, [&](const Indices& i, const Indices& k) {
        const Indices row = {i[0], i[2], k[0], k[1]};
        const Indices column = {i[0], i[3], k[2], k[3]};
        const Expr weight = rows.weights(row) * columns.weights(column);
        const Expr cell = x.Gathered({0, i[1], 0, 0}, {0, 2, 3},
                                     {image({i[0]}), rows.cells(row), columns.cells(column)});
        const Expr term = Select(Equal(weight, zero), zero, cell * weight);
        if (!is_mean || node.Int("sampling_ratio", 0) != 0) return term;
        return Select(And(Less(IndexValue(k[0]), rows.counts({i[0]})),
                          Less(IndexValue(k[2]), columns.counts({i[0]}))),
                      term, zero);
      });
  if (!is_mean) return pooled;
  return node.builder().Map(pooled.shape, [&](const Indices& i) {
    const Expr count = rows.counts({i[0]}) * columns.counts({i[0]});
    return pooled(i) / Cast(Larger(count, IndexValue(1)), x.type);
  });
}

}  // namespace

Operators RoiAlignOperators() {
  return {{"RoiAlign", 3,
           "coordinate_transformation_mode mode output_height output_width sampling_ratio "
           "spatial_scale",
           RoiAlign}};
}

}  // namespace hone::onnx
