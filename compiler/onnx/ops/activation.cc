#include "compiler/onnx/ops/activation.h"

#include <cmath>
#include <numbers>

#include "absl/strings/match.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

using Arg = const Expr&;

Expr Relu(Arg x) { return Larger(x, Like(x, 0)); }
Expr Sigmoid(Arg x) { return Reciprocal(Like(x, 1) + Exp(-x)); }
Expr Leaky(Arg x, Arg slope) { return Select(Less(x, Like(x, 0)), x * slope, x); }
Expr Elu(Arg x, Arg alpha) { return Select(Less(x, Like(x, 0)), alpha * (Exp(x) - Like(x, 1)), x); }
Expr HardSigmoid(Arg x, Arg alpha, Arg beta) { return Smaller(Relu(x * alpha + beta), Like(x, 1)); }
Expr Softplus(Arg x) { return Relu(x) + Log1p(Exp(-Abs(x))); }

constexpr Activation kActivations[] = {
    {"Affine", 2, 1, 0, [](Arg x, Arg alpha, Arg beta) { return x * alpha + beta; }},
    {"Celu", 1, 1, 0,
     [](Arg x, Arg alpha, Arg) {
       return Relu(x) + Smaller(alpha * (Exp(x / alpha) - Like(x, 1)), Like(x, 0));
     }},
    {"Elu", 1, 1, 0, [](Arg x, Arg alpha, Arg) { return Elu(x, alpha); }},
    {"HardSigmoid", 2, 0.2, 0.5, HardSigmoid},
    {"HardSwish", 0, 1.0 / 6, 0.5,
     [](Arg x, Arg alpha, Arg beta) { return x * HardSigmoid(x, alpha, beta); }},
    {"LeakyRelu", 1, 0.01, 0, [](Arg x, Arg alpha, Arg) { return Leaky(x, alpha); }},
    {"Mish", 0, 0, 0, [](Arg x, Arg, Arg) { return x * Tanh(Softplus(x)); }},
    {"ParametricSoftplus", 2, 1, 1,
     [](Arg x, Arg alpha, Arg beta) { return alpha * Softplus(x * beta); }},
    {"Relu", 0, 0, 0, [](Arg x, Arg, Arg) { return Relu(x); }},
    {"ScaledTanh", 2, 1, 1, [](Arg x, Arg alpha, Arg beta) { return alpha * Tanh(x * beta); }},
    {"Selu", 2, 1.6732632423543772, 1.0507009873554805,
     [](Arg x, Arg alpha, Arg gamma) { return Elu(x, alpha) * gamma; }},
    {"Sigmoid", 0, 0, 0, [](Arg x, Arg, Arg) { return Sigmoid(x); }},
    {"Softplus", 0, 0, 0, [](Arg x, Arg, Arg) { return Softplus(x); }},
    {"Softsign", 0, 0, 0, [](Arg x, Arg, Arg) { return x / (Like(x, 1) + Abs(x)); }},
    {"Swish", 1, 1, 0, [](Arg x, Arg alpha, Arg) { return x * Sigmoid(x * alpha); }},
    {"Tanh", 0, 0, 0, [](Arg x, Arg, Arg) { return Tanh(x); }},
    {"ThresholdedRelu", 1, 1, 0,
     [](Arg x, Arg alpha, Arg) { return Select(Less(alpha, x), x, Like(x, 0)); }},
};

std::string_view SecondParameter(const Activation& activation) {
  return activation.name == "Selu" ? "gamma" : "beta";
}

Array Activate(const Node& node) {
  return Each(node.Input(0, node.op_type() == "Relu" ? Types::kNumbers : Types::kFloats),
              ReadActivation(node, node.op_type(), ""));
}

Array Gelu(const Node& node) {
  const bool is_exact = node.Choice("approximate", {"none", "tanh"}) == "none";
  return Each(node.Input(0, Types::kFloats), is_exact ? ExactGelu : TanhGelu);
}

Array Shrink(const Node& node) {
  return Each(node.Input(0, Types::kNumbers), [&](Arg input) {
    const Expr x = IsFloat(input.type()) ? input : Cast(input, DType::kFloat64);
    const Expr bias = Like(x, node.Float("bias", 0));
    const Expr limit = Like(x, node.Float("lambd", 0.5));
    return Cast(Select(Less(x, -limit), x + bias, Select(Less(limit, x), x - bias, Like(x, 0))),
                input.type());
  });
}

Array PRelu(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  Array slope = node.InputLike(1, x);
  // Before opset 7, a vector has one slope for each channel.
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 2) {
    slope = Reshape(slope, Chain({slope.shape, Shape(x.rank() - 2, 1)}));
  }
  return Each(x, slope, Leaky);
}

// Before opset 13, these treat all axes from `axis` on as one.
std::vector<int> SoftmaxAxes(const Node& node, const Array& x) {
  const bool is_old = node.opset() < 13;
  const int axis = AxisIn(node.Int("axis", is_old && x.rank() > 1 ? 1 : -1), x.rank());
  return AxisRange(axis, is_old ? x.rank() : axis + 1);
}

template <Array (*kFunction)(const Array&, const std::vector<int>&)>
Array AlongAxes(const Node& node) {
  const Array x = node.Input(0, Types::kFloats);
  return kFunction(x, SoftmaxAxes(node, x));
}

Array Hardmax(const Array& x, const std::vector<int>& axes) {
  const Array first = PositionOfBest(x, axes, Reducer::kMax, Reducer::kMin);
  const int end = axes.back() + 1;
  return x.builder->Map(x.shape, [&](const Indices& i) {
    const Index here = Flatten(Part(i, axes[0], end), Part(x.shape, axes[0], end));
    return Cast(Equal(first.Stretched(i), IndexValue(here)), x.type);
  });
}

}  // namespace

Activation ActivationNamed(std::string_view name) {
  for (const Activation& activation : kActivations) {
    if (absl::EqualsIgnoreCase(std::string(activation.name), std::string(name))) return activation;
  }
  Refuse("the activation ", Quoted{name}, " is unknown");
}

Activation ReadActivation(const Node& node, std::string_view name, std::string_view prefix) {
  Activation activation = ActivationNamed(name);
  if (activation.parameters > 0) {
    activation.alpha = node.Float(Join({prefix, "alpha"}), activation.alpha);
  }
  if (activation.parameters > 1) {
    activation.beta = node.Float(Join({prefix, SecondParameter(activation)}), activation.beta);
  }
  return activation;
}

Expr ExactGelu(const Expr& x) {
  return x * Like(x, 0.5) * (Like(x, 1) + Apply(Op::kErf, {x * Like(x, std::sqrt(0.5))}));
}

Expr TanhGelu(const Expr& x) {
  // (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which does not cancel in the tail.
  const Expr cubic = x + x * x * x * Like(x, 0.044715);
  return x / (Like(x, 1) + Exp(cubic * Like(x, -2 * std::sqrt(2 / std::numbers::pi))));
}

Operators ActivationOperators() {
  constexpr std::string_view kAttributes[] = {"", "alpha", "alpha beta"};
  Operators all = {
      {"Gelu", 1, "approximate", Gelu},
      {"Hardmax", 1, "axis", AlongAxes<Hardmax>},
      {"LogSoftmax", 1, "axis", AlongAxes<LogSoftmax>},
      {"PRelu", 2, "", PRelu},
      {"Shrink", 1, "bias lambd", Shrink},
      {"Softmax", 1, "axis", AlongAxes<Softmax>},
  };
  for (const Activation& activation : kActivations) {
    const bool has_gamma = SecondParameter(activation) == "gamma";
    all.push_back({activation.name, 1,
                   has_gamma ? "alpha gamma" : kAttributes[activation.parameters], Activate});
  }
  return all;
}

}  // namespace hone::onnx
