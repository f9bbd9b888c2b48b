#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/convolution.h"
#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/quantized/quantization.h"

// ONNX's own operators of linear quantisation.
namespace hone::onnx {
namespace {

Quantization AlongNodesAxis(const Node& node, const Array& x) {
  const int64_t block = node.Int("block_size", 0) == 0 ? 0 : node.Count("block_size");
  return ReadQuantization(node, 1, 2, x, node.Int("axis", 1), block);
}

Array QuantizeLinear(const Node& node) {
  const Array x = node.Input(0, Types::kNumbers);
  Require(!IsCode(x.type), "the input is ", x.type, ", which is quantised already");
  const int64_t named = node.Int("output_dtype", 0);
  const DType type = named != 0    ? StoredType(named)
                     : node.Has(2) ? node.Input(2).type
                                   : DType::kUint8;
  return Quantize(node.builder().Widened(x), AlongNodesAxis(node, x), type,
                  node.Flag("saturate", true));
}

Array DequantizeLinear(const Node& node) {
  const Array x = node.Input(0);
  const int64_t named = node.Int("output_dtype", 0);
  const DType type = named != 0 ? SupportedType(named) : node.Input(1, Types::kFloats).type;
  Require(IsFloat(type), "the output is ", type, ", but must be a float");
  return node.builder().Narrowed(Dequantize(x, AlongNodesAxis(node, x)), type);
}

Values DynamicQuantizeLinear(const Node& node) {
  const auto [values, scale, zero_point] = QuantizeDynamically(node.Input(0));
  return {values, scale, zero_point};
}

Array CenteredInput(const Node& node, int input, int zero_point, int64_t axis) {
  const Array x = ByteInput(node, input);
  if (!node.Has(zero_point)) return Centered(x, std::nullopt);
  return Centered(x, SpreadOver(x, node.Input(zero_point), axis));
}

Array MatMulInteger(const Node& node) {
  const Array left = CenteredInput(node, 0, 2, -2);
  return MatMul(left, CenteredInput(node, 1, 3, -1));
}

Array ConvInteger(const Node& node) {
  const Array x = CenteredInput(node, 0, 2, 1);
  return ConvolveAsNodeSays(node, x, CenteredInput(node, 1, 3, 0));
}

Array QLinearMatMul(const Node& node) {
  const Array left = DequantizedInput(node, 0, -2);
  return QuantizedOutput(node, MatMul(left, DequantizedInput(node, 3, -1)), 6, node.Input(0).type);
}

}  // namespace

Array QuantizedConv(const Node& node) {
  const Quantization input = ReadUniform(node, 1, 2);
  const Array x = Dequantize(ByteInput(node, 0), input);
  Array y = ConvolveAsNodeSays(node, x, DequantizedInput(node, 3, 0));
  if (node.Has(8)) {
    const Array bias = node.Input(8);
    RequireShape(bias, {y.shape[1]}, "the bias");
    const Array scaled = ScaledBias(bias, input.scale, SpreadOver(bias, node.Input(4), 0));
    y = Each(Op::kAdd, y, SpreadOver(y, scaled, 1));
  }
  return QuantizedOutput(node, y, 6, node.Input(0).type);
}

Operators QuantizationOperators() {
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  return {
      {"ConvInteger", 4, kWindow, ConvInteger},
      {"DequantizeLinear", 3, "axis block_size output_dtype", DequantizeLinear,
       Operator::kKeepsTypes},
      {"DynamicQuantizeLinear", 1, "", DynamicQuantizeLinear, Operator::kKeepsTypes},
      {"MatMulInteger", 4, "", MatMulInteger},
      {"QLinearConv", 9, kWindow, QuantizedConv},
      {"QLinearMatMul", 8, "", QLinearMatMul},
      {"QuantizeLinear", 3, "axis block_size output_dtype precision saturate", QuantizeLinear},
  };
}

}  // namespace hone::onnx
