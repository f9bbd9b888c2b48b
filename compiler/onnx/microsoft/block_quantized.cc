#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/quantized/codes.h"
#include "compiler/onnx/quantized/quantization.h"

// Weights of a few bits, with a scale for each block.
namespace hone::onnx {
namespace {

using enum DType;

int BitsOf(const Node& node) {
  const int64_t bits = node.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) Unsupported(bits, " bits are not supported");
  return static_cast<int>(bits);
}

DType CodeOf(int bits) { return bits == 2 ? kUint2 : bits == 4 ? kUint4 : kUint8; }

// The first `count` codes of each row, which fill its bytes from the low bits up.
Array Unpacked(const Array& bytes, int bits, const Index& count) {
  const int last = bytes.rank() - 1;
  Require(bytes.type == kUint8, "packed values are ", bytes.type, ", but must be uint8");
  RequireShape(bytes, With(bytes.shape, last, CeilDiv(count * bits, 8)), "a packed tensor");
  return bytes.builder->Map(With(bytes.shape, last, count), [&](const Indices& i) {
    const Expr byte = bytes(With(i, last, i[last] / (8 / bits)));
    if (bits == 8) return byte;
    const Expr shift = IndexAs(kUint8, i[last] % (8 / bits) * bits);
    return Encoded(Apply(Op::kShiftRight, {byte, shift}), CodeOf(bits), false);
  });
}

Array Midpoint(const Node& node, int bits) {
  return Filled(node.builder(), {}, Constant(CodeOf(bits), 1 << (bits - 1)));
}

Array MatMulNBits(const Node& node) {
  if (node.Flag("weight_prepacked")) Unsupported("weight_prepacked is not supported");
  const int bits = BitsOf(node);
  const int64_t block = node.Count("block_size");
  const Shape shape = ToShape({node.Int("N"), node.Int("K")});
  const Shape blocks = {shape[0], CeilDiv(shape[1], block)};
  const Array stored = Reshape(node.Input(1), {shape[0], CeilDiv(blocks[1] * block * bits, 8)});
  const Array codes = Slice(Unpacked(stored, bits, blocks[1] * block), 1, 0, shape[1]);
  const auto spread = [&](const Array& values) {
    if (!node.Has(4)) return SpreadOver(codes, values, 1, block);
    const Array groups = node.Input(4, Types::kIntegers);
    RequireRank(groups, 1, 1, "g_idx");
    node.sizes().AtLeast(groups.shape[0], shape[1], "g_idx is shorter than K");
    return node.builder().Map(shape, [&](const Indices& i) {
      return values.Gathered(i, {1}, {CheckedOffset(groups({i[1]}), blocks[1])});
    });
  };
  const Array scale = spread(Reshape(node.Input(2, Types::kFloats), blocks));
  Array weights;
  if (node.Has(3) && IsFloat(node.Input(3).type)) {
    const Array centered = Each(
        codes, spread(Reshape(node.InputLike(3, scale), blocks)),
        [](const Expr& code, const Expr& zero) { return Cast(Decoded(code), zero.type()) - zero; });
    weights = Each(Op::kMul, centered, scale);
  } else if (node.Has(3)) {
    const Array packed = Reshape(node.Input(3), {shape[0], CeilDiv(blocks[1] * bits, 8)});
    weights = Dequantize(codes, {scale, spread(Unpacked(packed, bits, blocks[1]))});
  } else {
    weights = Dequantize(codes, {scale, Midpoint(node, bits)});
  }
  Array y = MatMul(node.InputLike(0, weights), Transpose(weights, {1, 0}));
  if (!node.Has(5)) return y;
  RequireShape(node.InputLike(5, y), {shape[0]}, "the bias");
  return Each(Op::kAdd, y, node.Input(5));
}

Array GatherBlockQuantized(const Node& node) {
  Array codes = node.Input(0);
  const Array scales = node.Input(2, Types::kFloats);
  RequireRank(codes, 1, kMaxRank, "the data");
  RequireRank(scales, codes.rank(), codes.rank(), "the scale");
  std::optional<Array> zero_point;
  if (node.Has(3)) zero_point = node.InputLike(3, codes);
  if (codes.type == kUint8) {
    const int bits = BitsOf(node);
    codes = Unpacked(codes, bits, codes.shape.back() * (8 / bits));
    if (zero_point) RequireRank(*zero_point, codes.rank(), codes.rank(), "the zero point");
    zero_point =
        zero_point ? Unpacked(*zero_point, bits, scales.shape.back()) : Midpoint(node, bits);
  }
  const int along = AxisIn(node.Int("quantize_axis", 1), codes.rank());
  const int64_t block = node.Int("block_size", 128) == 0 ? 0 : node.Count("block_size", 128);
  const auto spread = [&](const Array& values) {
    return SpreadOver(codes, values, along,
                      values.rank() > 0 && values.shape[along] == 1 ? 0 : block);
  };
  if (zero_point) zero_point = spread(*zero_point);
  const Array table = Dequantize(codes, {spread(scales), zero_point});

  const int axis = AxisIn(node.Int("gather_axis", 0), table.rank());
  const Array ids = node.Input(1, Types::kIntegers);
  RequireSomethingToIndex(ids, {table.shape[axis]});
  const Shape shape = Chain({Part(table.shape, 0, axis), ids.shape, Tail(table.shape, axis + 1)});
  return node.builder().Map(shape, [&](const Indices& i) {
    const Expr id = Cast(ids(Part(i, axis, axis + ids.rank())), kInt64);
    const Expr count = IndexValue(table.shape[axis]);
    const Expr row = Select(Less(id, IndexValue(0)), id + count, id);
    const Indices at = Chain({Part(i, 0, axis), {0}, Tail(i, axis + ids.rank())});
    // Unlike in Gather, an index out of range is no error.
    return Select(And(LessEqual(IndexValue(0), row), Less(row, count)),
                  table.Gathered(at, {axis}, {row}), Constant(table.type, 0));
  });
}

}  // namespace

Operators BlockQuantizedOperators() {
  return {
      {"GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis",
       GatherBlockQuantized},
      {"MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked", MatMulNBits},
  };
}

}  // namespace hone::onnx
