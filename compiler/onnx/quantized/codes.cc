#include "compiler/onnx/quantized/codes.h"

#include <algorithm>
#include <cmath>

#include "compiler/onnx/arrays.h"

namespace hone::onnx {
namespace {

using enum DType;

constexpr int kFloat32Mantissa = 23;
constexpr int kFloat32Bias = 127;

struct SmallFloat {
  DType type;
  int mantissa;
  int bias;
  int largest;  // the code of the largest finite value
  int nan;      // a code for NaN, which is the sign bit alone where -0 has none
  bool has_infinity = false;

  int sign() const { return 1 << (BitWidth(type) - 1); }
  // From its exponent field to that of a float32.
  int rebias() const { return (kFloat32Bias - bias) << kFloat32Mantissa; }
  double least_step() const { return std::ldexp(1, 1 - bias - mantissa); }
};

constexpr SmallFloat kSmallFloats[] = {
    {kFloat8E4m3fn, 3, 7, 0x7e, 0x7f},      {kFloat8E4m3fnuz, 3, 8, 0x7f, 0x80},
    {kFloat8E5m2, 2, 15, 0x7b, 0x7e, true}, {kFloat8E5m2fnuz, 2, 16, 0x7f, 0x80},
    {kFloat4E2m1, 1, 1, 0x7, /*nan=*/0},
};

const SmallFloat* FormatOf(DType type) {
  const SmallFloat* found = std::ranges::find(kSmallFloats, type, &SmallFloat::type);
  return found == std::end(kSmallFloats) ? nullptr : found;
}

Expr Word(int value) { return Constant(kInt32, value); }
Expr Real(double value) { return Constant(kFloat32, value); }

// No step passes through a subnormal float32, which a product might take for zero.
Expr FloatOf(const Expr& code, const SmallFloat& format) {
  const Expr magnitude = And(code, Word(format.sign() - 1));
  const Expr moved = Apply(Op::kShiftLeft, {magnitude, Word(kFloat32Mantissa - format.mantissa)});
  Expr value = Select(Less(magnitude, Word(1 << format.mantissa)),
                      Cast(magnitude, kFloat32) * Real(format.least_step()),
                      Bitcast(moved + Word(format.rebias()), kFloat32));
  if (format.largest < format.sign() - 1) {
    value = Select(Less(Word(format.largest), magnitude), Real(NAN), value);
  }
  if (format.has_infinity) {
    value = Select(Equal(magnitude, Word(format.largest + 1)), Real(INFINITY), value);
  }
  value = Select(Equal(magnitude, code), value, -value);
  if (format.nan != format.sign()) return value;
  return Select(Equal(code, Word(format.nan)), Real(NAN), value);
}

Expr CodeOf(const Expr& x, const SmallFloat& format, bool saturates) {
  const int dropped = kFloat32Mantissa - format.mantissa;
  const Expr bits = Bitcast(Abs(x), kInt32);
  const auto shifted = [&](const Expr& word) {
    return Apply(Op::kShiftRight, {word, Word(dropped)});
  };
  // Just under a half, or a half if the last kept bit is set, rounds to even.
  const Expr half = Word((1 << (dropped - 1)) - 1) + And(shifted(bits), Word(1));
  const Expr steps = Rounded(Abs(x) / Real(format.least_step()), Real(0), {0, format.sign()});
  const Expr magnitude = Select(Less(Abs(x), Real(std::ldexp(1, 1 - format.bias))),
                                Cast(steps, kInt32), shifted(bits - Word(format.rebias()) + half));
  const int beyond = saturates || format.nan == 0 ? format.largest
                     : format.has_infinity        ? format.largest + 1
                                                  : format.nan;
  const Expr bounded = Select(Less(Word(format.largest), magnitude), Word(beyond), magnitude);
  Expr is_negative = Less(Bitcast(x, kInt32), Word(0));
  if (format.nan == format.sign()) is_negative = And(is_negative, Less(Word(0), bounded));
  const Expr code = Select(is_negative, Or(bounded, Word(format.sign())), bounded);
  // A type without NaN takes -0 for it.
  return Select(IsNan(x), Word(format.nan == 0 ? format.sign() : format.nan), code);
}

}  // namespace

bool IsSmallFloat(DType type) { return FormatOf(type) != nullptr; }

Expr Rounded(const Expr& value, const Expr& zero_point, Range range) {
  const Expr whole = Apply(Op::kRoundEven, {value}) + zero_point;
  return Smaller(Larger(whole, IndexAs(value.type(), range.min)), IndexAs(value.type(), range.max));
}

Range RangeOf(DType type) {
  const int64_t count = int64_t{1} << BitWidth(type);
  const bool is_signed = IsSignedInteger(type) || type == kInt4 || type == kInt2;
  return is_signed ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Expr Decoded(const Expr& value) {
  const DType type = value.type();
  if (!IsCode(type)) return value;
  Expr code = Cast(value, kUint8);
  if (BitWidth(type) < 8) code = And(code, Constant(kUint8, (1 << BitWidth(type)) - 1));
  if (const SmallFloat* format = FormatOf(type)) return FloatOf(Cast(code, kInt32), *format);
  const Expr sign = Constant(Scalar::FromInteger(kInt8, -RangeOf(type).min));
  code = Cast(code, kInt8);
  return RangeOf(type).min == 0 ? code : Apply(Op::kXor, {code, sign}) - sign;
}

Expr Encoded(const Expr& value, DType type, bool saturates) {
  if (const SmallFloat* format = FormatOf(type)) {
    return Cast(CodeOf(Cast(value, kFloat32), *format, saturates), type);
  }
  Expr byte = Cast(value, kUint8);
  if (IsFloat(value.type())) {
    // ONNX leaves a float out of range undefined, and its tests expect 0.
    const auto [least, most] = RangeOf(type);
    const Expr fits = And(Less(IndexAs(value.type(), least - 1), value),
                          Less(value, IndexAs(value.type(), most + 1)));
    byte = Select(fits, byte, Like(byte, 0));
  }
  return Cast(And(byte, Like(byte, (1 << BitWidth(type)) - 1)), type);
}

}  // namespace hone::onnx
