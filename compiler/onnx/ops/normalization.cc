#include "compiler/onnx/ops/normalization.h"

#include <algorithm>
#include <cmath>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

using enum Types;

// Scales and statistics may be stored in another float type than the input.
Array Parameter(const Node& node, int input, const Array& x) {
  return CastTo(node.builder().Widened(node.Input(input, kFloats)), x.type);
}

// A parameter of `extents`, shaped to broadcast from the channel axis of `x` on.
Array PerChannel(const Node& node, int input, const Array& x, const Shape& extents) {
  const Array parameter = Parameter(node, input, x);
  RequireShape(parameter, extents, "a scale, bias or statistic");
  return Reshape(parameter,
                 Chain({extents, Shape(std::max<int>(x.rank() - 1 - extents.size(), 0), 1)}));
}

Array MeanSquare(const Array& x, const std::vector<int>& axes) {
  return MeanOver(*x.builder, x.shape, axes, [&](const Indices& i) { return x(i) * x(i); });
}

double Epsilon(const Node& node) { return node.Float("epsilon", 1e-5); }

Array Deviation(const Array& variance, double epsilon) {
  return Each(variance, [&](const Expr& value) { return Sqrt(value + Like(value, epsilon)); });
}

// In two passes: the mean of squares less the squared mean cancels when the mean is large.
struct Moments {
  Moments(const Array& x, const std::vector<int>& axes)
      : mean(MeanOver(*x.builder, x.shape, axes, x)),
        centred(Each(Op::kSub, x, mean)),
        variance(MeanSquare(centred, axes)) {}

  Array mean;
  Array centred;
  Array variance;
};

// x / deviation * scale, plus the bias if there is one.
Array Normalized(const Array& x, const Array& deviation, const Array& scale,
                 const std::optional<Array>& bias) {
  RequireStretchesTo(scale, x.shape, "the scale");
  if (bias) RequireStretchesTo(*bias, x.shape, "the bias");
  return x.builder->Map(x.shape, [&](const Indices& i) {
    const Expr value = x(i) / deviation.Stretched(i) * scale.Stretched(i);
    return bias ? value + bias->Stretched(i) : value;
  });
}

Values BatchNormalization(const Node& node) {
  const Array x = node.Input(0, kFloats);
  RequireRank(x, 1, kMaxRank, "the input");
  const bool is_spatial = node.Flag("spatial", true) || node.Input(1).rank() == 1;
  const Shape extents = x.rank() == 1 ? Shape{1} : Part(x.shape, 1, is_spatial ? 2 : x.rank());
  const auto parameter = [&](int input) { return PerChannel(node, input, x, extents); };
  Array mean = parameter(3);
  Array variance = parameter(4);
  Values outputs(1);
  if (node.Flag("training_mode")) {
    std::vector<int> axes = AxisRange(0, x.rank());
    std::erase(axes, 1);
    const Moments batch(x, axes);
    const double momentum = node.Float("momentum", 0.9);
    const auto blend = [&](const Expr& running, const Expr& current) {
      return running * Like(running, momentum) + current * Like(running, 1 - momentum);
    };
    outputs.emplace_back(Reshape(Each(mean, batch.mean, blend), extents));
    outputs.emplace_back(Reshape(Each(variance, batch.variance, blend), extents));
    mean = batch.mean;
    variance = batch.variance;
  } else if (node.Wants(1)) {
    Unsupported("it is in training mode\nexport the model for inference");
  }
  // Folding the mean into the bias would cancel where the mean is large.
  const Array centred = Each(Op::kSub, x, mean);
  const Array deviation = Deviation(variance, Epsilon(node));
  const Array scale = parameter(1);
  outputs[0] = Normalized(centred, deviation, scale, parameter(2));
  return outputs;
}

std::vector<int> TrailingAxes(const Node& node, const Array& x) {
  return AxisRange(AxisIn(node.Int("axis", -1), x.rank()), x.rank());
}

// The statistics have a type of their own.
Array Stashed(const Node& node, const Array& statistic) {
  return CastTo(statistic, SupportedType(node.Int("stash_type", 1)));
}

Values LayerNormalization(const Node& node) {
  const Array stored = node.Input(0, kFloats);
  const Array x = node.builder().Widened(stored);
  const Array scale = Parameter(node, 1, x);
  const std::optional<Array> bias =
      node.Has(2) ? std::optional(Parameter(node, 2, x)) : std::nullopt;
  const auto [y, mean, inverse] = LayerNorm(x, TrailingAxes(node, x), Epsilon(node), scale, bias);
  return {node.builder().Narrowed(y, stored.type), Stashed(node, mean), Stashed(node, inverse)};
}

// The result has the type of the scale. Only SimplifiedLayerNormalization has the second output.
Values RmsNormalization(const Node& node) {
  const Array x = node.builder().Widened(node.Input(0, kFloats));
  const auto [y, mean, inverse] =
      RmsNorm(x, TrailingAxes(node, x), Epsilon(node), Parameter(node, 1, x));
  Values outputs = {node.builder().Narrowed(y, node.Input(1).type)};
  if (node.op_type() != "RMSNormalization") outputs.emplace_back(Stashed(node, inverse));
  return outputs;
}

// Over all axes from the third on.
Array NormalizeChannels(const Node& node, const Array& x, const Array& scale, const Array& bias) {
  return LayerNorm(x, AxisRange(2, x.rank()), Epsilon(node), scale, bias).y;
}

Array InstanceNormalization(const Node& node) {
  const Array x = node.Input(0, kFloats);
  RequireRank(x, 2, kMaxRank, "the input");
  const Array scale = PerChannel(node, 1, x, {x.shape[1]});
  return NormalizeChannels(node, x, scale, PerChannel(node, 2, x, {x.shape[1]}));
}

Array GroupNormalization(const Node& node) {
  const Array x = node.Input(0, kFloats);
  RequireRank(x, 2, kMaxRank, "the input");
  const int64_t groups = node.Count("num_groups");
  node.sizes().Agree(x.shape[1] % groups, 0, x.shape[1], " channels do not divide into ", groups,
                     " groups");
  const Shape split = {groups, x.shape[1] / groups};
  // Before opset 21 there is one scale and bias for each group.
  const bool by_group = node.opset() < 21 && Fixed(node.Input(1).shape) == Shape{groups};
  const auto parameter = [&](int input) {
    return Reshape(PerChannel(node, input, x, {by_group ? groups : x.shape[1]}),
                   Chain({by_group ? Shape{groups, 1} : split, Shape(x.rank() - 2, 1)}));
  };
  const Array grouped = Reshape(x, Chain({{x.shape[0]}, split, Tail(x.shape, 2)}));
  const Array scale = parameter(1);
  return Reshape(NormalizeChannels(node, grouped, scale, parameter(2)), x.shape);
}

Array MeanVarianceNormalization(const Node& node) {
  const Array x = node.Input(0, kFloats);
  // The flags are from before opset 9.
  std::vector<int64_t> given = {0, 2, 3};
  if (node.Flag("across_channels")) given = {0, 1, 2, 3};
  const std::vector<int> axes = AxesIn(node.Has("axes") ? node.Ints("axes") : given, x.rank());
  const Moments moments(x, axes.empty() ? AxisRange(0, x.rank()) : axes);
  if (!node.Flag("normalize_variance", true)) return moments.centred;
  return Each(moments.centred, moments.variance, [&](const Expr& centred, const Expr& variance) {
    return centred / (Sqrt(variance) + Like(variance, node.Float("epsilon", 1e-9)));
  });
}

Array LpNormalization(const Node& node) {
  const Array x = node.Input(0, kFloats);
  const int64_t p = node.Count("p", 2);
  const Array sums =
      ReduceOver(node.builder(), x.shape, {AxisIn(node.Int("axis", -1), x.rank())}, Reducer::kSum,
                 [&](const Indices& i) { return Power(Abs(x(i)), static_cast<double>(p)); });
  // A norm of zero gives zeros.
  return Each(Op::kDiv, x, Each(sums, [&](const Expr& sum) {
                return Select(Equal(sum, Like(sum, 0)), Like(sum, INFINITY), Root(sum, p));
              }));
}

Array Lrn(const Node& node) {
  const Array x = node.Input(0, kFloats);
  RequireRank(x, 2, kMaxRank, "the input");
  const int64_t size = node.Count("size");
  const Indices none(x.rank());
  const Array padded =
      Pad(x, With(none, 1, (size - 1) / 2), With(none, 1, size / 2), Constant(x.type, 0));
  const Array sums = node.builder().Reduce(x.shape, {size}, Reducer::kSum,
                                           [&](const Indices& i, const Indices& k) {
                                             const Expr neighbour = padded(With(i, 1, i[1] + k[0]));
                                             return neighbour * neighbour;
                                           });
  return Each(x, sums, [&](const Expr& value, const Expr& sum) {
    const Expr weight = Like(sum, node.Float("alpha", 1e-4) / static_cast<double>(size));
    return value / Power(Like(sum, node.Float("bias", 1)) + weight * sum, node.Float("beta", 0.75));
  });
}

}  // namespace

Normalization LayerNorm(const Array& x, const std::vector<int>& axes, double epsilon,
                        const Array& scale, const std::optional<Array>& bias) {
  const Moments moments(x, axes);
  const Array deviation = Deviation(moments.variance, epsilon);
  return {Normalized(moments.centred, deviation, scale, bias), moments.mean,
          Each(deviation, Reciprocal)};
}

Normalization RmsNorm(const Array& x, const std::vector<int>& axes, double epsilon,
                      const Array& scale) {
  const Array deviation = Deviation(MeanSquare(x, axes), epsilon);
  return {Normalized(x, deviation, scale, std::nullopt),
          Filled(*x.builder, deviation.shape, Constant(x.type, 0)), Each(deviation, Reciprocal)};
}

Operators NormalizationOperators() {
  return {
      {"BatchNormalization", 5, "epsilon is_test momentum spatial training_mode",
       BatchNormalization},
      {"GroupNormalization", 3, "epsilon num_groups stash_type", GroupNormalization},
      {"InstanceNormalization", 3, "epsilon", InstanceNormalization},
      {"LayerNormalization", 3, "axis epsilon stash_type", LayerNormalization,
       Operator::kKeepsTypes},
      {"LpNormalization", 1, "axis p", LpNormalization},
      {"LRN", 1, "alpha beta bias size", Lrn},
      {"MeanVarianceNormalization", 1, "across_channels axes epsilon normalize_variance",
       MeanVarianceNormalization},
      {"RMSNormalization", 2, "axis epsilon stash_type", RmsNormalization, Operator::kKeepsTypes},
      {"SimplifiedLayerNormalization", 2, "axis epsilon stash_type", RmsNormalization,
       Operator::kKeepsTypes},
  };
}

}  // namespace hone::onnx
