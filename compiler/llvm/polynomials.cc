#include "compiler/llvm/polynomials.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "compiler/llvm/floats.h"

namespace hone {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

// Minimax fits of the relative error (Lawson's iteration), lowest power first.
// exp(r) for |r| <= ln(2) / 2, to 9e-8:
constexpr std::array kExp = {1.0,         0.999999707,  0.499991493,
                             0.166676364, 0.0418979649, 0.00829031501};
// tanh(x) / x as a ratio of polynomials in x^2, for |x| <= 9, to 2e-8:
constexpr std::array kTanhAbove = {1.0, 0.133810152, 0.00349557568, 2.06088785e-05, 1.33543859e-08};
constexpr std::array kTanhBelow = {1.0, 0.467143308, 0.0258769349, 0.000328561447, 7.7764438e-07};
// Least-squares fits, repeated as each coefficient was rounded to float32, since a bias would add
// up over a layer's thousands of GELUs. erf(x) / x - 1 in x^2, for |x| <= 1, to 4e-9:
constexpr std::array kErfNear = {0.128379166,   -0.376126289,    0.112836257,   -0.0268557053,
                                 0.00519227469, -0.000804776035, 7.98698748e-05};
// log(1 - erf(x)) in x - 1, for 1 <= x <= 4, which gives erf to 8e-9:
constexpr std::array kErfFar = {-1.84960556,   -2.63896394,    -0.843150079,  -0.0413777903,
                                0.00968753081, -0.00168006856, 0.000148531137};

constexpr int kMantissaBits = 23;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// For an odd function that saturates. At `limit` the fit has passed 1, so the ends are exact.
Value* Saturating(Builder& builder, Value* x, double limit, std::span<const double> above,
                  std::span<const double> below) {
  const Floats floats(builder, x);
  x = floats.Clamp(x, -limit, limit);
  Value* square = builder.CreateFMul(x, x);
  Value* numerator = builder.CreateFMul(x, floats.Polynomial(above, square));
  return floats.Clamp(builder.CreateFDiv(numerator, floats.Polynomial(below, square)), -1, 1);
}

// x = n ln 2 + r.
struct ReducedExponent {
  Value* biased;  // n plus the bias, in the low bits of an integer
  Value* r;
};

ReducedExponent ReduceExponent(Builder& builder, Value* x, int bias) {
  const Floats floats(builder, x);
  // ln 2 in two parts. The first is short, so that n times it is exact.
  const auto [high, low] = floats.is_float64()
                               ? std::pair{0x1.62e42feep-1, 0x1.a39ef35793c76p-33}
                               : std::pair{0.693359375, std::numbers::ln2 - 0.693359375};
  Value* shift = floats.Number(floats.rounding_shift() + bias);
  Value* shifted = floats.MultiplyAdd(x, floats.Number(std::numbers::log2e), shift);
  Value* n = builder.CreateFSub(shifted, shift);
  Value* r = floats.MultiplyAdd(n, floats.Number(-high), x);
  return {floats.Bits(shifted), floats.MultiplyAdd(n, floats.Number(-low), r)};
}

}  // namespace

// 2^n is applied in two halves, which are both normal where the result is not.
Value* EmitExp(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  constexpr double kRoundsToZero = -104;
  const auto [biased, r] = ReduceExponent(builder, floats.Clamp(x, kRoundsToZero, 89), 2 * 127);
  Value* half = builder.CreateLShr(biased, 1);
  Value* first = floats.FromBits(builder.CreateShl(half, kMantissaBits));
  Value* second =
      floats.FromBits(builder.CreateShl(builder.CreateSub(biased, half), kMantissaBits));
  // Masked logits are common, and a product that underflows is as slow as a subnormal one.
  first = builder.CreateSelect(builder.CreateFCmpOGT(x, floats.Number(kRoundsToZero)), first,
                               floats.Number(0));
  return builder.CreateFMul(builder.CreateFMul(floats.Polynomial(kExp, r), first), second);
}

// The result is 2 exp(r) * 2^(n - 1). That exponent fits at the top of the range, and at the bottom
// it is the one of zero.
Value* EmitFlushingExp(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  const auto [biased, r] = ReduceExponent(builder, floats.Clamp(x, -87.5, 89), 126);
  return builder.CreateFMul(floats.Polynomial(kExp, r, 2),
                            floats.FromBits(builder.CreateShl(biased, kMantissaBits)));
}

Value* EmitScaledExpm1(Builder& builder, Value* x, int exponent) {
  const Floats floats(builder, x);
  const auto [biased, r] = ReduceExponent(builder, x, floats.exponent_bias() + exponent);
  Value* scale = floats.FromBits(builder.CreateShl(biased, floats.mantissa_bits()));
  Value* rest = floats.Polynomial(InverseFactorials(2, 1, 1, floats.is_float64() ? 12 : 6), r);
  Value* near = floats.MultiplyAdd(builder.CreateFMul(r, r), rest, r);
  return floats.MultiplyAdd(near, scale, floats.Plus(scale, -std::ldexp(1, exponent)));
}

// x = m 2^n with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
Value* EmitLog(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  constexpr uint32_t kSqrtHalfBits = 0x3f3504f3;
  constexpr std::array kAtanh = {1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9};
  // A subnormal's bits, converted as an integer, are its value times 2^149.
  Value* is_subnormal = builder.CreateICmpSLT(floats.Bits(x), floats.Integer(1 << kMantissaBits));
  Value* normalised = builder.CreateSub(floats.Bits(floats.Convert(floats.Bits(x))),
                                        floats.Integer(149U << kMantissaBits));
  Value* bits = builder.CreateSelect(is_subnormal, normalised, floats.Bits(x));
  Value* n =
      builder.CreateAShr(builder.CreateSub(bits, floats.Integer(kSqrtHalfBits)), kMantissaBits);
  Value* m = floats.FromBits(builder.CreateSub(bits, builder.CreateShl(n, kMantissaBits)));
  Value* s = builder.CreateFDiv(builder.CreateFSub(m, floats.Number(1)),
                                builder.CreateFAdd(m, floats.Number(1)));
  Value* log = builder.CreateFMul(s, floats.Polynomial(kAtanh, builder.CreateFMul(s, s), 2));
  log = floats.MultiplyAdd(floats.Convert(n), floats.Number(std::numbers::ln2), log);
  log = builder.CreateSelect(builder.CreateFCmpOEQ(x, floats.Number(kInfinity)), x, log);
  log = builder.CreateSelect(builder.CreateFCmpOEQ(x, floats.Number(0)), floats.Number(-kInfinity),
                             log);
  return builder.CreateSelect(builder.CreateFCmpULT(x, floats.Number(0)),
                              floats.Number(std::numeric_limits<double>::quiet_NaN()), log);
}

Value* EmitTanh(Builder& builder, Value* x) {
  return Saturating(builder, x, 9.6, kTanhAbove, kTanhBelow);
}

// GELU adds 1 to it, so near -1 it must be right to the last place.
Value* EmitErf(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* size = floats.AtMost(floats.Abs(x), 4);
  Value* near =
      floats.MultiplyAdd(size, floats.Polynomial(kErfNear, builder.CreateFMul(size, size)), size);
  const auto [biased, r] =
      ReduceExponent(builder, floats.Polynomial(kErfFar, floats.Plus(size, -1)), 127);
  Value* far = floats.MultiplyAdd(floats.Polynomial(kExp, r, -1),
                                  floats.FromBits(builder.CreateShl(biased, kMantissaBits)),
                                  floats.Number(1));
  return floats.CopySign(builder.CreateSelect(floats.Above(size, 1), far, near), x);
}

Value* WidenHalf(Builder& builder, Value* bits, DType half) {
  const Floats floats(builder, bits);
  bits = floats.Extend(bits);
  if (half == DType::kBfloat16) return floats.FromBits(builder.CreateShl(bits, 16));
  Value* magnitude = builder.CreateAnd(bits, 0x7fff);
  Value* bias = builder.CreateSelect(builder.CreateICmpUGE(magnitude, floats.Integer(0x7c00)),
                                     floats.Integer(224 << kMantissaBits),
                                     floats.Integer(112 << kMantissaBits));
  Value* normal = builder.CreateAdd(builder.CreateShl(magnitude, 13), bias);
  Value* tiny = floats.Bits(builder.CreateFMul(floats.Convert(magnitude), floats.Number(0x1p-24)));
  Value* result =
      builder.CreateSelect(builder.CreateICmpULT(magnitude, floats.Integer(0x400)), tiny, normal);
  Value* sign = builder.CreateShl(builder.CreateAnd(bits, 0x8000), 16);
  return floats.FromBits(builder.CreateOr(result, sign));
}

Value* NarrowToHalf(Builder& builder, Value* x, DType half) {
  const Floats floats(builder, x);
  const auto round_off = [&](Value* bits, int dropped) {
    Value* odd = builder.CreateAnd(builder.CreateLShr(bits, dropped), 1);
    Value* just_under_half = floats.Integer((1U << (dropped - 1)) - 1);
    return builder.CreateLShr(builder.CreateAdd(bits, builder.CreateAdd(just_under_half, odd)),
                              dropped);
  };
  Value* magnitude = builder.CreateAnd(floats.Bits(x), 0x7fffffff);
  const auto choose_below = [&](uint32_t limit, Value* yes, Value* no) {
    return builder.CreateSelect(builder.CreateICmpULT(magnitude, floats.Integer(limit)), yes, no);
  };
  Value* result = round_off(magnitude, 16);
  if (half == DType::kFloat16) {
    // Adding a half lines the mantissa up with that of a subnormal, and rounds it.
    Value* lined_up = builder.CreateFAdd(floats.FromBits(magnitude), floats.Number(0.5));
    Value* tiny = builder.CreateSub(floats.Bits(lined_up), floats.Bits(floats.Number(0.5)));
    Value* normal =
        round_off(builder.CreateSub(magnitude, floats.Integer(112 << kMantissaBits)), 13);
    result =
        choose_below(0x38800000, tiny, choose_below(0x47800000, normal, floats.Integer(0x7c00)));
  }
  Value* nan = floats.Integer(half == DType::kFloat16 ? 0x7e00 : 0x7fc0);
  Value* sign = builder.CreateAnd(builder.CreateLShr(floats.Bits(x), 16), 0x8000);
  return builder.CreateTrunc(builder.CreateOr(choose_below(0x7f800001, result, nan), sign),
                             x->getType()->getWithNewType(builder.getInt16Ty()));
}

}  // namespace hone
