#include "compiler/onnx/ops/activation.h"
#include "compiler/onnx/ops/operators.h"

// Products and activations that ONNX Runtime's optimiser has joined. They are taken apart again.
namespace hone::onnx {
namespace {

template <Expr (*kGelu)(const Expr&)>
Array BiasedGelu(const Node& node) {
  const Array x = node.Input(0, Types::kFloats);
  if (!node.Has(1)) return Each(x, kGelu);
  const Array bias = node.InputLike(1, x);
  RequireRank(x, 1, kMaxRank, "the input");
  RequireShape(bias, {x.shape.back()}, "the bias");
  return Each(Each(Op::kAdd, x, bias), kGelu);
}

Array QuickGelu(const Node& node) {
  Activation swish = ActivationNamed("Swish");
  swish.alpha = node.Float("alpha", 1.702);
  return Each(node.Input(0, Types::kFloats), swish);
}

Array FusedConv(const Node& node) {
  Array y = LowerAs("Conv", node);
  if (node.Has(3)) {
    RequireShape(node.InputLike(3, y), y.shape, "Z");
    y = Each(Op::kAdd, y, node.Input(3));
  }
  if (!node.Has("activation")) return y;
  const std::string name = node.String("activation");
  const std::vector<double> values = node.Floats("activation_params");
  const auto require_parameters = [&](int count) {
    Require(std::ssize(values) >= count, "the activation ", name, " needs ", count,
            " activation_params, not ", values.size());
  };
  if (name == "Clip") {
    require_parameters(2);
    return Each(y, [&](const Expr& x) {
      return Smaller(Larger(x, Like(x, values[0])), Like(x, values[1]));
    });
  }
  Activation activation = ActivationNamed(name);
  require_parameters(activation.parameters);
  if (activation.parameters > 0) activation.alpha = values[0];
  if (activation.parameters > 1) activation.beta = values[1];
  return Each(y, activation);
}

Array FusedGemm(const Node& node) {
  node.Input(0, Types::kFloats);
  return Each(LowerAs("Gemm", node),
              ReadActivation(node, node.String("activation"), "activation_"));
}

Array FusedMatMul(const Node& node) {
  const auto turned = [&](Array x, const char* batch_flag, const char* flag) {
    if (node.Flag(batch_flag)) {
      RequireRank(x, 3, kMaxRank, "an input whose batch is transposed");
      x = MoveAxis(x, 0, x.rank() - 2);
    }
    return node.Flag(flag) && x.rank() > 1 ? MoveAxis(x, x.rank() - 1, x.rank() - 2) : x;
  };
  const Array a = turned(node.Input(0, Types::kFloats), "transBatchA", "transA");
  Array product = MatMul(a, turned(node.InputLike(1, a), "transBatchB", "transB"));
  const double alpha = node.Float("alpha", 1);
  if (alpha == 1) return product;
  return Each(product, [&](const Expr& x) { return x * Like(x, alpha); });
}

}  // namespace

Operators FusedOperators() {
  return {
      {"BiasGelu", 2, "", BiasedGelu<ExactGelu>},
      {"FastGelu", 2, "", BiasedGelu<TanhGelu>},
      {"FusedConv", 4,
       "activation activation_params auto_pad dilations group kernel_shape pads strides",
       FusedConv},
      {"FusedGemm", 3,
       "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
       FusedGemm},
      {"FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", FusedMatMul},
      {"Gelu", 1, "", BiasedGelu<ExactGelu>},
      {"QuickGelu", 1, "alpha", QuickGelu},
      {"TransposeMatMul", 2, "alpha transA transB", FusedMatMul},
  };
}

}  // namespace hone::onnx
