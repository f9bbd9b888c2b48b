#include <algorithm>
#include <cmath>

#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// How one axis is resized. Coordinates are float32, so that ties round as in other runtimes.
struct Axis {
  int64_t input;
  int64_t output;
  float scale = 1;
  float start = 0;  // of the region, from 0 to 1
  float end = 1;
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

// Where an output cell lies in the input.
float Source(const Method& method, const Axis& axis, int64_t cell) {
  const auto x = static_cast<float>(cell);
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  const std::string_view kind = method.coordinates;
  if (kind == "asymmetric") return x / axis.scale;
  if (kind == "tf_half_pixel_for_nn") return (x + 0.5F) / axis.scale;
  if (kind == "align_corners") return output > 1 ? x * (input - 1) / (output - 1) : 0;
  if (kind == "tf_crop_and_resize") {
    if (output <= 1) return 0.5F * (axis.start + axis.end) * (input - 1);
    return axis.start * (input - 1) + x * (axis.end - axis.start) * (input - 1) / (output - 1);
  }
  if (kind == "pytorch_half_pixel" && output <= 1) return 0;
  const float offset =
      kind == "half_pixel_symmetric" ? input / 2 * (1 - output / (axis.scale * input)) : 0;
  return offset + (x + 0.5F) / axis.scale - 0.5F;
}

int64_t Clamped(double cell, const Axis& axis) {
  return std::clamp<int64_t>(Scalar::FromDouble(DType::kInt64, cell).AsInteger(), 0,
                             axis.input - 1);
}

Array Nearest(const Array& x, int along, const Axis& axis, const Method& method) {
  std::string_view rounding = method.rounding;
  if (rounding == "old") rounding = axis.scale < 1 ? "ceil" : "floor";
  std::vector<int64_t> positions;
  for (int64_t cell = 0; cell < axis.output; ++cell) {
    const double source = Source(method, axis, cell);
    double rounded = std::floor(source + (rounding == "round_prefer_ceil" ? 0.5 : 0));
    if (rounding == "ceil") rounded = std::ceil(source);
    if (rounding == "round_prefer_floor") rounded = std::ceil(source - 0.5);
    positions.push_back(Clamped(rounded, axis));
  }
  return Take(x, along, positions);
}

double FilterWeight(const Method& method, double distance) {
  const double d = std::fabs(distance);
  const double a = method.cubic_a;
  if (method.mode != "cubic") return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

// Each output cell is a weighted sum of a few input cells, which two tables give.
Array Filtered(const Array& x, int along, const Axis& axis, const Method& method) {
  Builder& builder = *x.builder;
  const double narrowing = method.antialias ? std::min(axis.scale, 1.0F) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((method.mode == "cubic" ? 2 : 1) / narrowing));
  const int64_t taps = 2 * reach;
  builder.Spend(taps);
  builder.Spend(taps * axis.output);
  std::vector<int64_t> positions;
  std::vector<double> weights;
  for (int64_t cell = 0; cell < axis.output; ++cell) {
    const double source = Source(method, axis, cell);
    double total = 0;
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double place = std::floor(source) + static_cast<double>(tap);
      const bool is_outside = place < 0 || place >= static_cast<double>(axis.input);
      const double weight = FilterWeight(method, (place - source) * narrowing);
      weights.push_back(method.exclude_outside && is_outside ? 0 : weight);
      // A cell without weight must not bring in an infinity.
      positions.push_back(Clamped(weights.back() == 0 ? source : place, axis));
      total += weights.back();
    }
    for (auto weight = weights.end() - taps; weight != weights.end(); ++weight) *weight /= total;
  }
  const Array position_table = builder.Integers({axis.output, taps}, positions);
  const Array weight_table = builder.Floats(x.type, {axis.output, taps}, weights);
  const auto term = [&](const Indices& i, const Indices& tap) {
    return x.Gathered(i, {along}, {position_table({i[along], tap[0]})}) *
           weight_table({i[along], tap[0]});
  };
  const Shape shape = With(x.shape, along, axis.output);
  if (taps > 4) return builder.Reduce(shape, {taps}, Reducer::kSum, term);
  return builder.Map(shape, [&](const Indices& i) {
    Expr sum = term(i, {0});
    for (int64_t tap = 1; tap < taps; ++tap) sum = sum + term(i, {tap});
    return sum;
  });
}

// Replaces the cells that a crop takes from outside the input.
Array Extrapolated(const Array& y, int along, const Axis& axis, const Method& method) {
  const Array is_outside = y.builder->Table(DType::kBool, {axis.output}, [&](int64_t cell) {
    const float source = Source(method, axis, cell);
    return Scalar::FromBits(DType::kBool,
                            source < 0 || source > static_cast<float>(axis.input - 1));
  });
  return y.builder->Map(y.shape, [&](const Indices& i) {
    return Select(is_outside({i[along]}), Constant(y.type, method.extrapolation), y(i));
  });
}

void SetScale(Axis& axis, float scale, float rounding) {
  Require(scale > 0 && scale <= kMaxStep, "a scale must be above 0 and at most ", kMaxStep);
  axis.scale = scale;
  axis.output = static_cast<int64_t>(scale * static_cast<float>(axis.input) + rounding);
}

void SetSizes(const Node& node, const std::vector<int>& chosen, std::vector<Axis>& axes) {
  const Shape sizes = ToShape(node.KnownInts(3));
  Require(sizes.size() == chosen.size(), "the sizes ", sizes, " do not fit ", chosen.size(),
          " axes");
  std::vector<float> scales;
  for (size_t k = 0; k < chosen.size(); ++k) {
    Axis& axis = axes[chosen[k]];
    axis.output = Fixed(sizes[k]);
    Require(axis.input > 0 || axis.output == 0, "cannot resize an empty axis");
    if (axis.input > 0)
      axis.scale = static_cast<float>(axis.output) / static_cast<float>(axis.input);
    scales.push_back(axis.scale);
  }
  const std::string_view policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch") return;
  const auto [least, most] = std::ranges::minmax(scales);
  for (const int axis : chosen) SetScale(axes[axis], policy == "not_larger" ? least : most, 0.5F);
}

std::vector<Axis> ReadAxes(const Node& node, const Array& x, const Method& method) {
  std::vector<Axis> axes;
  for (const Index& extent : x.shape) axes.push_back({Fixed(extent), Fixed(extent)});
  const std::vector<int> chosen =
      node.Has("axes") ? AxesIn(node.Ints("axes"), x.rank()) : AxisRange(0, x.rank());
  if (method.coordinates == "tf_crop_and_resize") {
    const std::vector<double> region = node.KnownFloats(1);
    Require(region.size() == 2 * chosen.size(), "roi must have two values for each axis");
    for (size_t k = 0; k < chosen.size(); ++k) {
      axes[chosen[k]].start = static_cast<float>(region[k]);
      axes[chosen[k]].end = static_cast<float>(region[chosen.size() + k]);
    }
  }
  if (node.Has(3) && !node.Input(3).empty()) {
    SetSizes(node, chosen, axes);
    return axes;
  }
  const std::vector<double> scales = node.Has("scales")
                                         ? node.Floats("scales")
                                         : node.KnownFloats(method.rounding == "old" ? 1 : 2);
  Require(scales.size() == chosen.size(), "it has ", scales.size(), " scales for ", chosen.size(),
          " axes");
  for (size_t k = 0; k < chosen.size(); ++k) {
    Axis& axis = axes[chosen[k]];
    SetScale(axis, static_cast<float>(scales[k]), 0);
    const bool is_whole =
        axis.scale * static_cast<float>(axis.input) == static_cast<float>(axis.output);
    if (node.opset() >= 19 && method.coordinates == "align_corners" && axis.scale < 1 &&
        !is_whole) {
      Unsupported(
          "ONNX and the runtimes disagree on align_corners when a scale shrinks an axis to ",
          "a fractional size\ngive it sizes in place of scales");
    }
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
  Array y = is_nearest || IsFloat(x.type) ? x : CastTo(x, DType::kFloat32);
  // The last axis first, while there are fewest rows: its gathers do not vectorise.
  for (int along = x.rank() - 1; along >= 0; --along) {
    const Axis& axis = axes[along];
    const bool is_cropped = axis.start != 0 || axis.end != 1;
    if (axis.scale == 1 && axis.input == axis.output && !is_cropped) continue;
    node.builder().Spend(axis.output);
    y = is_nearest ? Nearest(y, along, axis, method) : Filtered(y, along, axis, method);
    if (is_cropped) y = Extrapolated(y, along, axis, method);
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
