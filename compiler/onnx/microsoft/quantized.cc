#include "compiler/onnx/flow/recurrent.h"
#include "compiler/onnx/ops/activation.h"
#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/quantized/quantization.h"

// What ONNX Runtime's quantiser and optimiser write. Each is a float operator between a
// dequantisation of its inputs and a quantisation of its output.
namespace hone::onnx {
namespace {

Array UniformInput(const Node& node, int first) {
  return Dequantize(ByteInput(node, first), ReadUniform(node, first + 1, first + 2));
}

// Runs `lower` on the node with the channels of its first input first.
Array WithChannelsFirst(const Node& node, const std::function<Array(const Node&)>& lower) {
  if (!node.Flag("channels_last")) return lower(node);
  const Array x = node.Input(0);
  RequireRank(x, 3, kMaxRank, "the input");
  Values inputs = node.inputs();
  inputs[0] = MoveAxis(x, x.rank() - 1, 1);
  return MoveAxis(lower(node.With(inputs)), 1, x.rank() - 1);
}

Operator::Lowering AsFloat(std::string_view name, int operands = 1) {
  return [=](const Node& given) {
    return WithChannelsFirst(given, [&](const Node& node) {
      Values inputs;
      for (int k = 0; k < operands; ++k) inputs.emplace_back(UniformInput(node, 3 * k));
      return QuantizedOutput(node, LowerAs(name, node.With(inputs)), 3 * operands,
                             node.Input(0).type);
    });
  };
}

Operator::Lowering AsActivation(std::string_view name) {
  return [=](const Node& node) {
    const Array y = Each(UniformInput(node, 0), ReadActivation(node, name, ""));
    return QuantizedOutput(node, y, 3, node.Input(0).type);
  };
}

Array QLinearSoftmax(const Node& node) {
  const Array x = UniformInput(node, 0);
  const int axis = AxisIn(node.Int("axis", -1), x.rank());
  const Array y = Softmax(x, AxisRange(axis, node.Int("opset") < 13 ? x.rank() : axis + 1));
  return QuantizedOutput(node, y, 3, node.Input(0).type);
}

Array QLinearWhere(const Node& node) {
  const Values inputs = {node.Input(0), UniformInput(node, 1), UniformInput(node, 4)};
  return QuantizedOutput(node, LowerAs("Where", node.With(inputs)), 7, node.Input(1).type);
}

Array QLinearConcat(const Node& node) {
  Values inputs = {UniformInput(node, 2)};
  for (int first = 5; first < node.inputs().size(); first += 3) {
    inputs.emplace_back(UniformInput(node, first));
  }
  return QuantizedOutput(node, LowerAs("Concat", node.With(inputs)), 0, node.Input(2).type);
}

Array QGemm(const Node& node) {
  const Array a = UniformInput(node, 0);
  Array y = LowerAs("Gemm", node.With({a, DequantizedInput(node, 3, node.Flag("transB") ? 0 : 1)}));
  if (node.Has(6)) {
    RequireStretchesTo(node.Input(6), y.shape, "C");
    const Array bias =
        ScaledBias(node.Input(6), Reshape(node.Input(1), {}), SpreadOver(y, node.Input(4), -1));
    y = Each(y, bias, [&](const Expr& product, const Expr& term) {
      return product + term * Like(term, node.Float("alpha", 1));
    });
  }
  return node.Has(7) ? QuantizedOutput(node, y, 7, node.Input(0).type) : y;
}

// With the weights in input 1.
Array BiasedProduct(const Node& node, const Array& a, int scale, int zero_point, int bias) {
  const Array b = ByteInput(node, 1);
  Array y = MatMul(a, Dequantize(b, ReadQuantization(node, scale, zero_point, b, -1)));
  if (!node.Has(bias)) return y;
  RequireStretchesTo(node.InputLike(bias, y), y.shape, "the bias");
  return Each(Op::kAdd, y, node.Input(bias));
}

Array DynamicQuantizeMatMul(const Node& node) {
  return BiasedProduct(node, QuantizeDynamically(node.Input(0)).Dequantized(), 2, 3, 4);
}

Array MatMulIntegerToFloat(const Node& node) {
  const Array a = ByteInput(node, 0);
  // The optimiser passes the two scales in either order.
  const bool is_swapped = ElementCount(node.Input(3).shape) == 1 && node.Input(2).rank() == 1 &&
                          ElementCount(node.Input(2).shape) != 1;
  const Array left = Dequantize(a, ReadQuantization(node, is_swapped ? 3 : 2, 4, a, -1));
  return BiasedProduct(node, left, is_swapped ? 2 : 3, 5, 6);
}

Values DynamicQuantizeLstm(const Node& node) {
  Values inputs = node.inputs();
  for (const int input : {1, 2}) {
    // [directions, depth, gates], with a scale for each direction, or for each of its gates.
    const Array stored = ByteInput(node, input);
    RequireRank(stored, 3, 3, "a weight");
    const auto spread = [&](const Array& values) {
      RequireRank(values, 1, 2, "a scale or zero point");
      const Index gates = values.rank() == 2 ? values.shape[1] : 1;
      return SpreadOver(stored, Reshape(values, {values.shape[0], 1, gates}), 0);
    };
    const Quantization quantization{spread(node.Input(6 + 2 * input, Types::kFloats)),
                                    spread(node.Input(7 + 2 * input))};
    inputs[input] = MoveAxis(Dequantize(stored, quantization), 1, 2);
  }
  return Lstm(node.With(inputs),
              [](const Array& x) { return QuantizeDynamically(x).Dequantized(); });
}

Operator AsInOnnx(std::string_view name) {
  NodeProto node;
  node.op_type = name;
  return *FindOperator(node);
}

}  // namespace

Operators QuantizedOperators() {
  return {
      AsInOnnx("DequantizeLinear"),
      {"DynamicQuantizeLSTM", 12,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget",
       DynamicQuantizeLstm},
      {"DynamicQuantizeMatMul", 5, "", DynamicQuantizeMatMul},
      {"MatMulIntegerToFloat", 7, "", MatMulIntegerToFloat},
      {"QGemm", 9, "alpha transA transB", QGemm},
      {"QLinearAdd", 8, "", AsFloat("Add", 2)},
      {"QLinearAveragePool", 5,
       "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
       AsFloat("AveragePool")},
      {"QLinearConcat", kMany, "axis", QLinearConcat},
      {"QLinearConv", 9, "auto_pad channels_last dilations group kernel_shape pads strides",
       [](const Node& node) { return WithChannelsFirst(node, QuantizedConv); }},
      {"QLinearGlobalAveragePool", 5, "channels_last", AsFloat("GlobalAveragePool")},
      {"QLinearLeakyRelu", 5, "alpha", AsActivation("LeakyRelu")},
      {"QLinearMul", 8, "", AsFloat("Mul", 2)},
      {"QLinearReduceMean", 5, "axes keepdims", AsFloat("ReduceMean")},
      {"QLinearSigmoid", 5, "", AsActivation("Sigmoid")},
      {"QLinearSoftmax", 5, "axis opset", QLinearSoftmax},
      {"QLinearWhere", 9, "", QLinearWhere},
      AsInOnnx("QuantizeLinear"),
  };
}

}  // namespace hone::onnx
