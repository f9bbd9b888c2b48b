#include "compiler/quantize/lower_precision.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "compiler/quantize/block_products.h"

namespace hone {
namespace {

using enum DType;

Expr Real(double value) { return Constant(kFloat32, value); }
Expr Abs(const Expr& x) { return Apply(Op::kAbs, {x}); }
Expr Larger(const Expr& a, const Expr& b) { return Apply(Op::kMax, {a, b}); }
// So that it can be divided by.
Expr AboveZero(const Expr& scale) { return Larger(scale, Real(FLT_MIN)); }

class Lowering {
 public:
  Lowering(GraphEditor& editor, const Layer& layer, const v1::PrecisionMix::Layer& choice)
      : editor_(editor),
        layer_(layer),
        choice_(choice),
        stage_(layer.stage),
        space_(stage_.IterationShape()),
        inner_(InnerAxesOf(stage_)) {}

  // Only the weights, each column scaled so that none leaves the range of float16.
  Tensor InFloat16() && {
    const Expr peak = editor_.Reduce(space_, inner_, Reducer::kMax, Abs(layer_.weight), AboveZero);
    const Expr halves = editor_.Tabulate(space_, Cast(layer_.weight / peak, kFloat16));
    return With(layer_.activation * Cast(halves, kFloat32), Accumulator(kFloat32) * peak);
  }

  Tensor InBfloat16(const Activations& x) && {
    const Expr left = editor_.Tabulate(x.space, Cast(x.value, kBfloat16));
    const Expr right = editor_.Tabulate(space_, Cast(layer_.weight, kBfloat16));
    return With(Cast(Substitute(left, x.subscripts), kFloat32) * Cast(right, kFloat32),
                Accumulator(kFloat32));
  }

  // Activations are low + byte * step, with both found at run time for each row, so that no input
  // is out of range, and a row's result does not depend on its batch.
  Tensor InInt8(const Activations& x) && {
    const auto in_product = [&](const Expr& expr) { return Substitute(expr, x.subscripts); };
    const Expr center = ByChannel(x, choice_.centers(), 0);
    const Expr smoothing = ByChannel(x, choice_.scales(), 1);
    const Expr smooth = (x.value - center) * smoothing;
    const Expr low = Extreme(x, Reducer::kMin, smooth, std::identity());
    const Expr step = Extreme(x, Reducer::kMax, smooth, [&](const Expr& high) {
      return AboveZero((high - low) / Real(UINT8_MAX));
    });
    for (const Expr& found : {low, step}) editor_.MarkAsParameter(found->tensor);
    const Expr bytes = editor_.Tabulate(
        x.space, Quantized((smooth - low) * (Real(1) / step), Constant(kUint8, 0)));

    const Expr weight = layer_.weight / in_product(smoothing);
    const Expr scale = ScaleOfColumn(weight);
    const Expr whole =
        Cast(editor_.Tabulate(space_, Flipped(Quantized(weight / scale, Constant(kUint8, 128)))),
             kInt32);
    const auto as_float = [](const Expr& sum) { return Cast(sum, kFloat32); };
    const Expr total = editor_.Reduce(space_, inner_, Reducer::kSum, whole, as_float);
    Expr sum = (as_float(Accumulator(kInt32)) * in_product(step) + in_product(low) * total) * scale;
    if (center != Real(0)) {
      sum = sum + editor_.Reduce(space_, inner_, Reducer::kSum,
                                 Cast(in_product(center) * layer_.weight, kFloat64), as_float);
    }
    return With(Cast(in_product(bytes), kInt32) * whole, sum);
  }

  // A block's largest weight gets the code for -8, which has no opposite.
  Tensor InInt4() && {
    stage_.inner_shape = {stage_.inner_shape[0] / kBlockOfWeights, kBlockOfWeights};
    const Shape space = stage_.IterationShape();
    Indices split = AxesOf(space);
    split[stage_.rank()] = split[stage_.rank()] * kBlockOfWeights + split.back();
    split.pop_back();
    const Expr weight = Substitute(layer_.weight, split);
    const AxisSet terms = AxisBit(stage_.rank() + 1);
    const Expr low = editor_.Reduce(space, terms, Reducer::kMin, weight);
    const Expr scale =
        Cast(editor_.Reduce(space, terms, Reducer::kMax, weight,
                            [&](const Expr& high) {
                              const Expr is_low = Apply(Op::kLess, {high, -low});
                              return Cast(Select(is_low, low, high) / Real(-8), kBfloat16);
                            }),
             kFloat32);
    const Expr most = Constant(kUint8, 15);
    const Expr code = Apply(Op::kMin, {Quantized(weight / scale, Constant(kUint8, 8)), most});
    const Expr stored = Cast(editor_.Tabulate(space, Cast(code, kUint4)), kUint8);
    return WithIntegerBlocks(
        editor_, stage_, Substitute(layer_.activation, split),
        {Cast(Apply(Op::kAnd, {stored, most}), kInt8), Constant(kInt32, 8), scale});
  }

 private:
  Tensor With(const Expr& term, const Expr& sum) {
    stage_.term = term;
    stage_.value = ReplaceAccumulator(stage_.value, sum);
    return std::move(stage_);
  }

  // Always a tensor if the choice lists any channel, so that equal layers stay one task.
  Expr ByChannel(const Activations& x, const google::protobuf::RepeatedField<float>& values,
                 float others) {
    if (values.empty()) return Real(others);
    const Shape shape = x.ChannelShape();
    std::vector<float> all(MostElements(shape), others);
    for (int i = 0; i < values.size(); ++i) all[choice_.channels(i)] = values[i];
    Indices subscripts;
    for (int axis = 0; axis < x.space.size(); ++axis) {
      if (Has(x.channels, axis)) subscripts.push_back(AxesOf(x.space)[axis]);
    }
    return Load(editor_.Add({.kind = TensorKind::kConstant,
                             .shape = shape,
                             .data = Bytes::Copy(all.data(), all.size() * sizeof(float))}),
                kFloat32, subscripts);
  }

  // Of an image, line by line first, so that threads can share the work.
  Expr Extreme(const Activations& x, Reducer reducer, Expr term,
               const std::function<Expr(const Expr&)>& finish) {
    AxisSet axes = x.summed;
    if (std::popcount(axes) > 2) {
      const AxisSet first = axes & -axes;
      term = editor_.Reduce(x.space, axes & ~first, reducer, term);
      axes = first;
    }
    return editor_.Reduce(x.space, axes, reducer, term, finish);
  }

  // Two neighbours together stay within a byte too, so that their products fit in 16 bits. That
  // costs a third of a bit, and x86 without VNNI gains half as much again.
  Expr ScaleOfColumn(const Expr& weight) {
    Shape space = space_;
    const int together = space.back() % 2 == 0 ? 2 : 1;
    space.back() = space.back() / together;
    Indices axes = AxesOf(space);
    axes.back() = axes.back() * together;
    const Expr first = Substitute(weight, axes);
    axes.back() = axes.back() + (together - 1);
    const Expr second = Substitute(weight, axes);
    const Expr reach = Larger(Larger(Abs(first), Abs(second)), Abs(first + second));
    return editor_.Reduce(space, inner_, Reducer::kMax, together == 2 ? reach : Abs(first),
                          [](const Expr& peak) { return AboveZero(peak / Real(INT8_MAX)); });
  }

  GraphEditor& editor_;
  const Layer& layer_;
  const v1::PrecisionMix::Layer& choice_;
  Tensor stage_;
  Shape space_;
  AxisSet inner_;
};

bool Fits(const v1::PrecisionMix::Layer& choice, const Layer& layer) {
  const int64_t count = layer.activations ? MostElements(layer.activations->ChannelShape()) : 0;
  return layer.Takes(choice.precision()) && choice.centers_size() == choice.channels_size() &&
         choice.scales_size() == choice.channels_size() &&
         std::ranges::all_of(choice.channels(), [&](int at) { return at >= 0 && at < count; }) &&
         std::ranges::all_of(choice.centers(), [](float x) { return std::isfinite(x); }) &&
         std::ranges::all_of(choice.scales(), [](float x) { return std::isnormal(x) && x > 0; });
}

}  // namespace

Tensor Lowered(GraphEditor& editor, const Layer& layer, const v1::PrecisionMix::Layer& choice) {
  editor.PlaceBefore(layer.id);
  Lowering lowering(editor, layer, choice);
  const v1::Precision precision = choice.precision();
  if (precision == v1::PRECISION_FP32) return editor.graph()[layer.id];
  if (precision == v1::PRECISION_FP16) return std::move(lowering).InFloat16();
  if (precision == v1::PRECISION_INT4) return std::move(lowering).InInt4();
  HONE_CHECK(layer.activations.has_value());
  return precision == v1::PRECISION_BF16 ? std::move(lowering).InBfloat16(*layer.activations)
                                         : std::move(lowering).InInt8(*layer.activations);
}

absl::Status LowerPrecision(Graph& graph, const v1::PrecisionMix& mix) {
  if (mix.layers().empty()) return absl::OkStatus();
  const std::vector<Layer> layers = LayersOf(graph);
  GraphEditor editor(graph);
  for (const v1::PrecisionMix::Layer& choice : mix.layers()) {
    const auto layer = std::ranges::find(layers, choice.key(), &Layer::key);
    if (layer == layers.end() || !Fits(choice, *layer)) {
      return absl::InvalidArgumentError(
          "the precisions were chosen for other layers than this model has\n"
          "give the flags that it was tuned with, or tune it again");
    }
    Tensor lowered = Lowered(editor, *layer, choice);
    graph[layer->id] = std::move(lowered);
  }
  std::move(editor).Finish();
  return absl::OkStatus();
}

}  // namespace hone
