#pragma once

#include <optional>

#include "compiler/onnx/node.h"

// What all quantised operators are written in. They only state the file's arithmetic, in the forms
// that compiler/quantize/integer_products.cc looks for.
namespace hone::onnx {

// Both arrays broadcast to the tensor that they are for.
struct Quantization {
  Array scale;
  std::optional<Array> zero_point;
};

// A scale or zero point as an array that broadcasts to `x`. It has one value, one for each slice
// along the axis, or with a `block` above 0, one for so many elements along it.
Array SpreadOver(const Array& x, const Array& values, int64_t axis, int64_t block = 0);
// From these inputs of the node, of which the zero point may be missing.
Quantization ReadQuantization(const Node& node, int scale, int zero_point, const Array& x,
                              int64_t axis, int64_t block = 0);
// The same where the node has one value of each.
Quantization ReadUniform(const Node& node, int scale, int zero_point);

// `x` less its zero point, as int32.
Array Centered(Array x, std::optional<Array> zero_point);
// As float32.
Array Dequantize(const Array& x, const Quantization& quantization);
Array Quantize(const Array& x, const Quantization& quantization, DType type, bool saturates = true);

// What DynamicQuantizeLinear gives.
struct DynamicallyQuantized {
  Array values;
  Array scale;
  Array zero_point;

  Array Dequantized() const { return Dequantize(values, {scale, zero_point}); }
};
DynamicallyQuantized QuantizeDynamically(const Array& x);

// An input that holds int8 or uint8.
Array ByteInput(const Node& node, int input);
// The input at `first`, dequantised by the two that follow it, which may vary along the axis.
Array DequantizedInput(const Node& node, int first, int64_t axis);
// An int32 bias in units of both scales, as float32.
Array ScaledBias(const Array& bias, const Array& first_scale, const Array& second_scale);
// Quantised by the input `scale` and the zero point after it. Without that, it takes `type`.
Array QuantizedOutput(const Node& node, const Array& y, int scale, DType type);
// QLinearConv for an input with channels first.
Array QuantizedConv(const Node& node);

}  // namespace hone::onnx
