#include <algorithm>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/ops/operators.h"

// DequantizePacked, for GGUF's formats with blocks of 32 elements.
namespace hone::onnx {
namespace {

using enum DType;

constexpr int64_t kBlock = 32;

// A block starts with its scale, and ends with its codes.
struct Format {
  std::string_view name;
  int bytes;
  int bits;
  int zero_point = 0;
  bool has_minimum = false;  // after the scale
  std::vector<double> codebook;
};

const Format& FormatNamed(const std::string& name) {
  static const auto& formats = *new std::vector<Format>{
      {"gguf:q4_0", 18, 4, 8},
      {"gguf:q4_1", 20, 4, 0, true},
      {"gguf:q5_0", 22, 5, 16},
      {"gguf:q5_1", 24, 5, 0, true},
      {"gguf:q8_0", 34, 8},
      {"gguf:q8_1", 36, 8},
      {"gguf:iq4_nl",
       18,
       4,
       0,
       false,
       {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}},
      {"gguf:mxfp4", 17, 4, 0, false, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}}};
  const auto found = std::ranges::find(formats, name, &Format::name);
  if (found == formats.end()) Unsupported("the format ", Quoted{name}, " is not supported");
  return *found;
}

Array DequantizePacked(const Node& node) {
  const Shape shape = ToShape(node.Ints("shape"));
  const DType type = SupportedType(node.Int("output_dtype", static_cast<int>(kFloat32)));
  Require(IsFloat(type), "the output is ", type, ", but must be a float");
  if (ElementCount(shape) == 0) return node.builder().Empty(type, shape);
  const Format& format = FormatNamed(node.String("format"));
  Require(!shape.empty() && shape.back() % kBlock == 0, "the shape ", shape,
          " does not end in whole blocks of ", kBlock);
  const Index blocks = ElementCount(shape) / kBlock;
  const Array x = node.Input(0);
  Require(x.type == kUint8, "the input is ", x.type, ", but must be uint8");
  RequireShape(x, {blocks * format.bytes}, "the input");
  Builder& builder = node.builder();
  const Array codebook = builder.Floats(kFloat32, {std::ssize(format.codebook)}, format.codebook);
  const Array values = builder.Map({blocks, kBlock}, [&](const Indices& i) {
    const auto word = [](int value) { return Constant(kInt32, value); };
    const auto byte = [&](const Index& at) { return Cast(x({i[0] * format.bytes + at}), kInt32); };
    const auto field = [&](const Index& at, const Index& shift, int mask) {
      return And(Apply(Op::kShiftRight, {byte(at), IndexAs(kInt32, shift)}), word(mask));
    };
    const auto half = [&](int at) {
      return Cast(Bitcast(Cast(byte(at) + byte(at + 1) * word(256), kUint16), kFloat16), kFloat32);
    };
    if (format.bits == 8) {
      return half(0) * Cast(Cast(byte(format.bytes - kBlock + i[1]), kInt8), kFloat32);
    }
    const int low_bits = format.bytes - 16;
    Expr code = field(low_bits + i[1] % 16, i[1] / 16 * 4, 15);
    if (format.bits == 5) code = code + field(low_bits - 4 + i[1] / 8, i[1] % 8, 1) * word(16);
    const Expr value = format.codebook.empty() ? Cast(code - word(format.zero_point), kFloat32)
                                               : codebook.Gathered({0}, {0}, {Cast(code, kInt64)});
    if (low_bits > 1) return format.has_minimum ? half(0) * value + half(2) : half(0) * value;
    // A scale of one byte is 2^(e - 128), and subnormal below e = 2.
    const Expr bits = Select(Less(byte(0), word(2)), (byte(0) + word(1)) * word(1 << 21),
                             (byte(0) - word(1)) * word(1 << 23));
    return Bitcast(bits, kFloat32) * value;
  });
  return builder.Narrowed(Reshape(values, shape), type);
}

}  // namespace

Operators PackedOperators() {
  return {{"DequantizePacked", 1, "format output_dtype shape", DequantizePacked}};
}

}  // namespace hone::onnx
