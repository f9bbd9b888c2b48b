#include "compiler/onnx/quantized/quantization.h"

#include <algorithm>

#include "compiler/onnx/quantized/codes.h"

namespace hone::onnx {
namespace {

using enum DType;

constexpr int64_t kMostInspected = 1 << 16;  // zero points

Array Flip(const Array& x) {
  if (const std::optional<Array> source = x.builder->Unflipped(x)) return *source;
  return Each(x, Flipped);
}

bool IsAllZero(const Array& x) {
  const auto elements = x.builder->ElementsIfCheap(x, kMostInspected);
  return elements && std::ranges::all_of(*elements, [](Scalar value) { return value.bits() == 0; });
}

Array ZeroPointOrZero(const Array& like, const std::optional<Array>& zero_point, DType type) {
  return zero_point ? *zero_point : Filled(*like.builder, {}, Constant(type, 0));
}

Array FloatScale(const Array& scale) {
  return scale.builder->Parameter(CastTo(scale.builder->Widened(scale), kFloat32));
}

// Rows first, so that threads can share the work.
Array ExtremeOf(Array x, Reducer reducer) {
  if (x.rank() > 1 && x.shape.back().range().min >= 64) x = ReduceOver(x, {x.rank() - 1}, reducer);
  return Reshape(ReduceOver(x, AxisRange(0, x.rank()), reducer), {});
}

}  // namespace

Array SpreadOver(const Array& x, const Array& values, int64_t axis, int64_t block) {
  if (ElementCount(values.shape) == 1) return Reshape(values, {});
  const int along = AxisIn(axis, x.rank());
  if (block > 0) {
    RequireShape(values, With(x.shape, along, CeilDiv(x.shape[along], block)),
                 "a scale or zero point for blocks");
    return View(values, x.shape,
                [&](const Indices& i) { return With(i, along, i[along] / block); });
  }
  if (values.rank() > 1) {
    RequireStretchesTo(values, x.shape, "a scale or zero point");
    return values;
  }
  RequireShape(values, {x.shape[along]}, "a scale or zero point for an axis");
  return Reshape(values, Chain({values.shape, Shape(x.rank() - 1 - along, 1)}));
}

Quantization ReadQuantization(const Node& node, int scale, int zero_point, const Array& x,
                              int64_t axis, int64_t block) {
  Quantization read{SpreadOver(x, node.Input(scale, Types::kNumbers), axis, block)};
  Require(!IsCode(read.scale.type), "a scale may not be ", read.scale.type);
  if (node.Has(zero_point)) read.zero_point = SpreadOver(x, node.Input(zero_point), axis, block);
  return read;
}

Quantization ReadUniform(const Node& node, int scale, int zero_point) {
  node.ScalarInput(scale, Types::kFloats);
  if (!node.Has(zero_point)) return {Reshape(node.Input(scale), {})};
  node.ScalarInput(zero_point, Types::kAny);
  return {Reshape(node.Input(scale), {}), Reshape(node.Input(zero_point), {})};
}

Array Centered(Array x, std::optional<Array> zero_point) {
  Builder& builder = *x.builder;
  Require(!zero_point || zero_point->type == x.type, "the zero point is ",
          zero_point.value_or(x).type, ", but must be ", x.type, " like what it is for");
  // Dot instructions take unsigned activations and signed weights.
  if (x.type == (builder.IsConstant(x) ? kUint8 : kInt8)) {
    zero_point = Flip(ZeroPointOrZero(x, zero_point, x.type));
    x = Flip(x);
  }
  const auto whole = [](const Expr& value) { return Cast(Decoded(value), kInt32); };
  if (!zero_point || (builder.IsConstant(x) && IsAllZero(*zero_point))) return Each(x, whole);
  return Each(x, IsCode(x.type) ? *zero_point : builder.Parameter(*zero_point),
              [&](const Expr& value, const Expr& zero) { return whole(value) - whole(zero); });
}

Array Dequantize(const Array& x, const Quantization& quantization) {
  Require(IsCode(x.type) || (IsInteger(x.type) && ByteSize(x.type) <= 4), x.type,
          " is not a quantised type");
  Array centered = x;
  if (!IsSmallFloat(x.type)) {
    centered = Centered(x, quantization.zero_point);
  } else if (const auto& zero = quantization.zero_point; zero && !IsAllZero(*zero)) {
    centered = Each(x, *zero, [](const Expr& value, const Expr& offset) {
      return Decoded(value) - Cast(Decoded(offset), kFloat32);
    });
  }
  return Each(centered, FloatScale(quantization.scale), [](const Expr& value, const Expr& scale) {
    return Cast(Decoded(value), kFloat32) * scale;
  });
}

Array Quantize(const Array& x, const Quantization& quantization, DType type, bool saturates) {
  Require(IsCode(type) || (IsInteger(type) && ByteSize(type) <= 2), type,
          " is not a quantised type");
  const Array given = ZeroPointOrZero(x, quantization.zero_point, type);
  Require(given.type == type, "the zero point is ", given.type, ", but the output is ", type);
  if (type == kInt8) return Flip(Quantize(x, {quantization.scale, Flip(given)}, kUint8));
  const Array zero_point = x.builder->Parameter(given);
  const Array scale = FloatScale(quantization.scale);
  return x.builder->Map(x.shape, [&](const Indices& i) {
    const Expr quotient = Cast(x(i), kFloat32) / scale.Stretched(i);
    if (type == kUint8) return Quantized(quotient, zero_point.Stretched(i));
    const Expr zero = Cast(Decoded(zero_point.Stretched(i)), kFloat32);
    if (IsSmallFloat(type)) {
      // Adding 0 would lose the sign of -0.
      return Encoded(Select(Equal(zero, Like(zero, 0)), quotient, quotient + zero), type,
                     saturates);
    }
    const Expr whole = Rounded(quotient, zero, RangeOf(type));
    return IsCode(type) ? Encoded(whole, type, true) : Cast(whole, type);
  });
}

DynamicallyQuantized QuantizeDynamically(const Array& x) {
  Require(x.type == kFloat32, "the input is ", x.type, ", but must be float32");
  Builder& builder = *x.builder;
  const Array lowest = ExtremeOf(x, Reducer::kMin);
  const Array highest = ExtremeOf(x, Reducer::kMax);
  // Both in one tensor, so that one call finds them.
  const Array both = builder.Parameter(builder.Map({2}, [&](const Indices& i) {
    const Expr zero = Constant(kFloat32, 0);
    const Expr low = Smaller(lowest({}), zero);
    const Expr high = Larger(highest({}), zero);
    const Expr scale = Select(Equal(low, high), Like(zero, 1), (high - low) / Like(zero, 255));
    return Guard({-i[0]}, Bitcast(scale, kInt32),
                 Cast(Quantized(-low / scale, Constant(kUint8, 0)), kInt32));
  }));
  const Array scale = builder.Map({}, [&](const Indices&) { return Bitcast(both({0}), kFloat32); });
  const Array zero_point = builder.Map({}, [&](const Indices&) { return Cast(both({1}), kUint8); });
  return {Quantize(x, {scale, zero_point}, kUint8), scale, zero_point};
}

Array ByteInput(const Node& node, int input) {
  Array x = node.Input(input, Types::kIntegers);
  Require(IsByte(x.type), "input ", input, " is ", x.type, ", but must be int8 or uint8");
  return x;
}

Array DequantizedInput(const Node& node, int first, int64_t axis) {
  const Array x = node.Input(first);
  return Dequantize(x, ReadQuantization(node, first + 1, first + 2, x, axis));
}

Array ScaledBias(const Array& bias, const Array& first_scale, const Array& second_scale) {
  Require(bias.type == kInt32, "the bias is ", bias.type, ", but must be int32");
  const Array unit = Each(Op::kMul, FloatScale(first_scale), FloatScale(second_scale));
  return Each(Op::kMul, CastTo(bias, kFloat32), unit);
}

Array QuantizedOutput(const Node& node, const Array& y, int scale, DType type) {
  const Quantization output = ReadUniform(node, scale, scale + 1);
  return Quantize(y, output, output.zero_point ? output.zero_point->type : type);
}

}  // namespace hone::onnx
