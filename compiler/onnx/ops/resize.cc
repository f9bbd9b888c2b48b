#include <algorithm>
#include <cmath>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Expr Float(double value) { return Constant(DType::kFloat32, value); }
Expr FloatOf(const Index& index) { return IndexAs(DType::kFloat32, index); }

// How one axis is resized.
struct Axis {
  Index input;
  Index output;
  Expr scale = Float(1);
  bool is_ratio = false;  // whether the scale is output / input, rounded
  Expr start = Float(0);  // of the region, from 0 to 1
  Expr end = Float(1);

  bool is_fixed() const {
    return input.is_constant() && output.is_constant() && scale->op == Op::kConstant &&
           start->op == Op::kConstant && end->op == Op::kConstant;
  }
  bool is_cropped() const { return start != Float(0) || end != Float(1); }
};

struct Method {
  std::string_view mode;
  std::string_view coordinates;
  std::string_view rounding;
  bool antialias;
  bool exclude_outside;
  double cubic_a;
  double extrapolation;
};

Method ReadMethod(const Node& node) {
  Method method{.mode = node.Choice("mode", {"nearest", "linear", "cubic", "bilinear"}),
                .coordinates = node.Choice(
                    "coordinate_transformation_mode",
                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
                .rounding = node.Choice(
                    "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
                .antialias = node.Flag("antialias"),
                .exclude_outside = node.Flag("exclude_outside"),
                .cubic_a = node.Float("cubic_coeff_a", -0.75),
                .extrapolation = node.Float("extrapolation_value", 0)};
  if (node.opset() < 11 || node.op_type() == "Upsample") {
    method.coordinates = "asymmetric";
    method.rounding = "old";
  }
  return method;
}

// Where an output cell lies in the input, as a float64. It is worked out in `type`: float32 rounds
// as other runtimes do.
Expr Source(const Method& method, const Axis& axis, const Index& cell, DType type) {
  const Expr x = IndexAs(type, cell);
  const Expr input = IndexAs(type, axis.input);
  const Expr output = IndexAs(type, axis.output);
  const Expr scale = axis.is_ratio ? output / input : Cast(axis.scale, type);
  const Expr zero = Like(x, 0);
  const Expr half = Like(x, 0.5);
  const Expr one = Like(x, 1);
  const auto unless_single = [&](const Expr& usual, const Expr& single) {
    return Guard({axis.output - 2}, usual, single);
  };
  const std::string_view kind = method.coordinates;
  const Expr offset =
      kind == "half_pixel_symmetric" ? input * half * (one - output / (scale * input)) : zero;
  Expr source = offset + (x + half) / scale - half;
  if (kind == "pytorch_half_pixel") source = unless_single(source, zero);
  if (kind == "asymmetric") source = x / scale;
  if (kind == "tf_half_pixel_for_nn") source = (x + half) / scale;
  if (kind == "align_corners") source = unless_single(x * (input - one) / (output - one), zero);
  if (kind == "tf_crop_and_resize") {
    const Expr start = Cast(axis.start, type);
    const Expr end = Cast(axis.end, type);
    source =
        unless_single(start * (input - one) + x * (end - start) * (input - one) / (output - one),
                      half * (start + end) * (input - one));
  }
  return Cast(source, DType::kFloat64);
}

Expr Clamped(const Expr& cell, const Axis& axis) {
  return Smaller(Larger(Cast(cell, DType::kInt64), IndexValue(0)), IndexValue(axis.input - 1));
}

// What each output cell needs: a constant for a fixed axis, and otherwise computed in each run.
Array TableOf(Builder& builder, const Axis& axis, const Shape& shape, const Graph::Body& value) {
  Array table = builder.Map(shape, value);
  if (!axis.is_fixed()) return table;
  const std::vector<Scalar> elements = builder.Elements(table);
  return builder.Table(table.type, shape, [&](int64_t k) { return elements[k]; });
}

Expr NearestCell(const Method& method, const Axis& axis, const Index& cell) {
  const std::string_view rounding = method.rounding;
  if (!rounding.starts_with("round")) {
    const Expr source = Source(method, axis, cell, DType::kFloat32);
    const Expr rounds_up =
        rounding == "old" ? Less(axis.scale, Float(1)) : Constant(DType::kBool, rounding == "ceil");
    return Select(rounds_up, Apply(Op::kCeil, {source}), Floor(source));
  }
  // float32 would move the ties of a ratio of sizes. A given scale is rounded already, so a place
  // within ONNX Runtime's margin of half-way is a tie as well.
  const Expr source = Source(method, axis, cell, axis.is_ratio ? DType::kFloat64 : DType::kFloat32);
  return Floor(source + Like(source, rounding == "round_prefer_ceil" ? 0.5 + 1e-6 : 0.5 - 1e-6));
}

// How often each input cell is repeated, if that is all that happens at any size.
std::optional<int64_t> Repeats(Builder& builder, const Method& method, const Axis& axis) {
  const Index repeats = axis.output / axis.input;
  if (!repeats.is_constant() || repeats * axis.input != axis.output) return std::nullopt;
  // The pattern has the period of the repeats, so a few periods stand for an open length.
  const Range range = axis.output.range();
  const int64_t cells = range.max > 1 << 16 ? 16 * repeats.value() : range.max;
  builder.Spend(cells);
  for (int64_t cell = 0; cell < cells; ++cell) {
    if (NearestCell(method, axis, cell) != IndexAs(DType::kFloat64, cell / repeats)) {
      return std::nullopt;
    }
  }
  return repeats.value();
}

Array Nearest(const Array& x, int along, const Axis& axis, const Method& method) {
  Builder& builder = *x.builder;
  const Shape shape = With(x.shape, along, axis.output);
  if (const auto repeats = axis.is_fixed() ? std::nullopt : Repeats(builder, method, axis)) {
    return View(x, shape, [&](const Indices& i) { return With(i, along, i[along] / *repeats); });
  }
  const Array table = builder.Map({axis.output}, [&](const Indices& i) {
    return Clamped(NearestCell(method, axis, i[0]), axis);
  });
  if (!axis.is_fixed()) {
    return builder.Map(
        shape, [&](const Indices& i) { return x.Gathered(i, {along}, {table({i[along]})}); });
  }
  std::vector<int64_t> positions;
  for (const Scalar& position : builder.Elements(table)) positions.push_back(position.AsInteger());
  return Take(x, along, positions);
}

Expr FilterWeight(const Method& method, const Expr& distance) {
  const Expr d = Abs(distance);
  const auto number = [&](double value) { return Like(d, value); };
  if (method.mode != "cubic") return Larger(number(1) - d, number(0));
  const double a = method.cubic_a;
  const Expr near = (number(a + 2) * d - number(a + 3)) * d * d + number(1);
  const Expr far = ((d - number(5)) * d + number(8)) * d * number(a) - number(4 * a);
  return Select(LessEqual(d, number(1)), near, Select(Less(d, number(2)), far, number(0)));
}

// Each output cell is a weighted sum of a few input cells, which two tables give.
Array Filtered(const Array& x, int along, const Axis& axis, const Method& method, DType stored) {
  Builder& builder = *x.builder;
  const Expr narrowing =
      Cast(method.antialias ? Smaller(axis.scale, Float(1)) : Float(1), DType::kFloat64);
  const Expr radius = Like(narrowing, method.mode == "cubic" ? 2 : 1);
  const Index reach = builder.SizeOf(Apply(Op::kCeil, {radius / narrowing}),
                                     "the reach of a filter", {{1, kMaxStep}, 4});
  const Index taps = 2 * reach;
  const bool are_few = taps.is_constant() && taps.value() <= 4;
  const Array sources = builder.Map({axis.output}, [&](const Indices& i) {
    return Source(method, axis, i[0], IsFloat(stored) ? stored : DType::kFloat32);
  });
  const auto place = [&](const Indices& i) {
    return Floor(sources({i[0]})) + IndexAs(DType::kFloat64, i[1] + 1 - reach);
  };
  const Array weights = builder.Map({axis.output, taps}, [&](const Indices& i) {
    const Expr cell = place(i);
    Expr weight = FilterWeight(method, (cell - sources({i[0]})) * narrowing);
    if (!method.exclude_outside) return weight;
    const Expr is_outside =
        Or(Less(cell, Like(cell, 0)), LessEqual(IndexAs(cell.type(), axis.input), cell));
    return Select(is_outside, Like(weight, 0), weight);
  });
  const Array totals = ReduceOver(weights, {1}, Reducer::kSum);
  const Array position_table = TableOf(builder, axis, weights.shape,
                                       [&](const Indices& i) { return Clamped(place(i), axis); });
  // More than two float32 weights seldom add up to 1, so a flat image would not stay flat.
  const DType type = taps != 2 ? DType::kFloat64 : x.type;
  const Array weight_table = TableOf(builder, axis, weights.shape, [&](const Indices& i) {
    return Cast(weights(i) / totals.Stretched(i), type);
  });
  const auto term = [&](const Indices& i, const Indices& tap) {
    const Expr weight = weight_table({i[along], tap[0]});
    const Expr cell = Cast(x.Gathered(i, {along}, {position_table({i[along], tap[0]})}), type);
    // A cell without weight must not bring in a NaN or an infinity.
    return Select(Equal(weight, Like(weight, 0)), Like(weight, 0), cell) * weight;
  };
  const Shape shape = With(x.shape, along, axis.output);
  if (!are_few) return CastTo(builder.Reduce(shape, {taps}, Reducer::kSum, term), x.type);
  return builder.Map(shape, [&](const Indices& i) {
    Expr sum = term(i, {0});
    for (int64_t tap = 1; tap < taps.value(); ++tap) sum = sum + term(i, {tap});
    return Cast(sum, x.type);
  });
}

// Replaces the cells that a crop takes from outside the input.
Array Extrapolated(const Array& y, int along, const Axis& axis, const Method& method) {
  const Array is_outside = TableOf(*y.builder, axis, {axis.output}, [&](const Indices& i) {
    const Expr source = Source(method, axis, i[0], DType::kFloat32);
    return Or(Less(source, Like(source, 0)), Less(IndexAs(source.type(), axis.input - 1), source));
  });
  return y.builder->Map(y.shape, [&](const Indices& i) {
    return Select(is_outside({i[along]}), Constant(y.type, method.extrapolation), y(i));
  });
}

void SetScale(Builder& builder, Axis& axis, const Expr& scale, float rounding) {
  const double likely = scale->op == Op::kConstant ? scale->constant.AsDouble() : 2;
  Require(likely > 0 && likely <= kMaxStep, "a scale must be above 0 and at most ", kMaxStep);
  axis.scale = scale;
  axis.is_ratio = false;
  constexpr int64_t kResolution = 1 << 16;
  const Index guess = axis.input * std::llround(likely * kResolution) / kResolution;
  const Expr output =
      Select(Less(Float(0), scale), scale * FloatOf(axis.input) + Float(rounding), Float(-1));
  axis.output = scale == Float(1)
                    ? axis.input
                    : builder.SizeOf(output, "a resized length", ExpectedExtent(Max(guess, 1)));
}

std::vector<Expr> FloatsOf(const Node& node, int input) {
  std::vector<Expr> values = node.builder().ElementFormulas(node.Input(input, Types::kNumbers));
  for (Expr& value : values) value = Cast(value, DType::kFloat32);
  return values;
}

void SetSizes(const Node& node, const std::vector<int>& chosen, std::vector<Axis>& axes) {
  const Shape sizes = node.KnownShape(3);
  Require(sizes.size() == chosen.size(), "the sizes ", sizes, " do not fit ", chosen.size(),
          " axes");
  for (size_t k = 0; k < chosen.size(); ++k) {
    Axis& axis = axes[chosen[k]];
    axis.output = sizes[k];
    if (axis.output == axis.input) continue;
    node.sizes().AtLeast(axis.input, node.sizes().Min(axis.output, 1),
                         "cannot resize an empty axis");
    const Index ratio = axis.input == 0 ? 0 : axis.output / axis.input;
    axis.is_ratio = axis.is_fixed() || ratio * axis.input != axis.output;
    axis.scale = axis.is_ratio ? FloatOf(axis.output) / FloatOf(axis.input) : FloatOf(ratio);
  }
  const std::string_view policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return;
  Expr scale;
  for (const int axis : chosen) {
    const Expr& own = axes[axis].scale;
    scale = scale ? Apply(policy == "not_larger" ? Op::kMin : Op::kMax, {scale, own}) : own;
  }
  for (const int axis : chosen) SetScale(node.builder(), axes[axis], scale, 0.5F);
}

std::vector<Axis> ReadAxes(const Node& node, const Array& x, const Method& method) {
  std::vector<Axis> axes;
  for (const Index& extent : x.shape) axes.push_back({extent, extent});
  const std::vector<int> chosen =
      node.Has("axes") ? AxesIn(node.Ints("axes"), x.rank()) : AxisRange(0, x.rank());
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<Expr> region = FloatsOf(node, 1);
    Require(region.size() == 2 * chosen.size(), "roi must have two values for each axis");
    for (size_t k = 0; k < chosen.size(); ++k) {
      axes[chosen[k]].start = region[k];
      axes[chosen[k]].end = region[chosen.size() + k];
    }
  }
  if (node.Has(3) && !node.Input(3).empty()) {
    SetSizes(node, chosen, axes);
    return axes;
  }
  std::vector<Expr> scales;
  for (const double scale : node.Floats("scales")) scales.push_back(Float(scale));
  if (!node.Has("scales")) scales = FloatsOf(node, method.rounding == "old" ? 1 : 2);
  Require(scales.size() == chosen.size(), "it has ", scales.size(), " scales for ", chosen.size(),
          " axes");
  for (size_t k = 0; k < chosen.size(); ++k) {
    Axis& axis = axes[chosen[k]];
    SetScale(node.builder(), axis, scales[k], 0);
    if (node.opset() < 19 || method.coordinates != "align_corners") continue;
    const Expr is_whole = Equal(axis.scale * FloatOf(axis.input), FloatOf(axis.output));
    const Index is_disputed = node.builder().SizeOf(
        Select(Less(axis.scale, Float(1)), Not(is_whole), Constant(DType::kBool, 0)), "the dispute",
        {{0, 1}, 0});
    const std::string problem =
        "ONNX and the runtimes disagree on align_corners when a scale shrinks an axis to a "
        "fractional size";
    if (is_disputed == 1) Unsupported(problem, "\ngive it sizes in place of scales");
    node.sizes().Check(-is_disputed, node.sizes().place() + problem);
  }
  return axes;
}

Array Resize(const Node& node) {
  const Array x = node.Input(0);
  const Method method = ReadMethod(node);
  const std::vector<Axis> axes = ReadAxes(node, x, method);
  Shape shape;
  for (const Axis& axis : axes) shape.emplace_back(axis.output);
  CheckShape(x.type, shape);
  if (ElementCount(shape) == 0) return Filled(node.builder(), shape, Constant(x.type, 0));

  const bool is_nearest = method.mode == "nearest";
  // In float32, a blend of equal integers could come out just below them and be truncated.
  Array y = is_nearest || IsFloat(x.type) ? x : CastTo(x, DType::kFloat64);
  // The last axis goes while there are fewest rows, since its gathers do not vectorise.
  std::vector<int> order;
  for (int along = x.rank() - 1; along >= 0; --along) {
    const bool shrinks = (axes[along].output - axes[along].input).range().max < 0;
    order.insert(shrinks ? order.begin() : order.end(), along);
  }
  for (const int along : order) {
    const Axis& axis = axes[along];
    if (axis.scale == Float(1) && axis.input == axis.output && !axis.is_cropped()) continue;
    y = is_nearest ? Nearest(y, along, axis, method) : Filtered(y, along, axis, method, x.type);
  }
  for (int along = 0; along < x.rank(); ++along) {
    if (axes[along].is_cropped()) y = Extrapolated(y, along, axes[along], method);
  }
  if (y.type == x.type) return y;
  return Each(y, [&](const Expr& value) {
    const auto bound = [&](const Scalar& end) { return Like(value, end.AsDouble()); };
    const Expr whole =
        method.mode == "cubic" || method.antialias ? Apply(Op::kRoundEven, {value}) : value;
    return Cast(
        Smaller(Larger(whole, bound(Scalar::Lowest(x.type))), bound(Scalar::Highest(x.type))),
        x.type);
  });
}

}  // namespace

Operators ResizeOperators() {
  return {
      {"Resize", 4,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       Resize},
      {"Upsample", 2, "mode scales", Resize},
  };
}

}  // namespace hone::onnx
