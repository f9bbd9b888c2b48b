#include "compiler/llvm/trigonometry.h"

#include <array>
#include <numbers>
#include <span>

#include "compiler/llvm/floats.h"
#include "compiler/llvm/slow_path.h"

namespace hone {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;
using std::numbers::pi;

// Minimax fits of the relative error, lowest power first.
// asin(x) / x as a polynomial in x^2, for |x| <= 1/2, to 5e-9:
constexpr std::array kAsin = {1.0,          0.166667525,  0.0749529755,
                              0.0454703883, 0.0241794491, 0.0421664276};
// atan(x) / x likewise, for |x| <= 1, to 2e-8:
constexpr std::array kAtan = {1.0,           -0.333331527, 0.199937727,   -0.142110544, 0.106660005,
                              -0.0755220466, 0.043211738,  -0.0163678471, 0.00292067068};

// Parts of pi / 2. All but the last have 25 bits, so their multiples below 2^28 are exact.
constexpr std::array kHalfPi = {0x1.921fb5p0, 0x1.110b46p-26, 0x1.1a626p-54, 0x1.98a2ep-77,
                                0x1.b839a252049c1p-104};
constexpr std::array kHalfPiForFloat32 = {kHalfPi[0], kHalfPi[1], kHalfPi[2] + kHalfPi[3]};
constexpr double kLargestAngle = 0x1p28;

// x = n pi / 2 + r, by Cody and Waite's reduction in float64.
struct ReducedAngle {
  Value* quadrant;  // the low bits of n
  Value* sine;      // of r
  Value* cosine;
};

ReducedAngle ReduceAngle(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* r = floats.Widen(x);
  const Floats wide(builder, r);
  Value* shift = wide.Number(wide.rounding_shift());
  Value* shifted = wide.MultiplyAdd(r, wide.Number(2 / pi), shift);
  Value* n = builder.CreateFSub(shifted, shift);
  using Parts = std::span<const double>;
  for (const double part : floats.is_float64() ? Parts(kHalfPi) : Parts(kHalfPiForFloat32)) {
    r = wide.MultiplyAdd(n, wide.Number(-part), r);
  }
  r = floats.Narrow(r);
  Value* square = builder.CreateFMul(r, r);
  const int terms = floats.is_float64() ? 9 : 5;
  return {builder.CreateTrunc(wide.Bits(shifted), floats.Integer(0)->getType()),
          builder.CreateFMul(r, floats.Polynomial(InverseFactorials(1, 2, -1, terms), square)),
          floats.Polynomial(InverseFactorials(0, 2, -1, terms), square)};
}

Value* IsOdd(Builder& builder, Value* integer) {
  return builder.CreateIsNotNull(builder.CreateAnd(integer, 1));
}

Value* UnlessHuge(Builder& builder, Value* quick, const char* name, Value* x) {
  const Floats floats(builder, x);
  return UnlessRare(builder, quick, floats.Above(floats.Abs(x), kLargestAngle),
                    [&] { return CallLibm(builder, name, std::array{x}); });
}

// sin(x + quarters * pi / 2)
Value* ShiftedSine(Builder& builder, Value* x, int quarters) {
  const Floats floats(builder, x);
  auto [quadrant, sine, cosine] = ReduceAngle(builder, x);
  quadrant = builder.CreateAdd(quadrant, floats.Integer(quarters));
  Value* sign =
      builder.CreateShl(builder.CreateAnd(quadrant, 2), x->getType()->getScalarSizeInBits() - 2);
  Value* chosen = builder.CreateSelect(IsOdd(builder, quadrant), cosine, sine);
  return floats.FromBits(builder.CreateXor(floats.Bits(chosen), sign));
}

// asin(|x|) up to 1/2, and acos(|x|) = 2 asin(sqrt((1 - |x|) / 2)) beyond.
struct Arc {
  Value* is_complement;
  Value* angle;
};

Arc ArcOf(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* size = floats.Abs(x);
  Value* is_large = floats.Above(size, 0.5);
  Value* half_rest = floats.MultiplyAdd(size, floats.Number(-0.5), floats.Number(0.5));
  Value* square = builder.CreateSelect(is_large, half_rest, builder.CreateFMul(x, x));
  Value* factor = builder.CreateSelect(is_large, floats.Times(floats.Sqrt(half_rest), 2), size);
  return {is_large, builder.CreateFMul(factor, floats.Polynomial(kAsin, square))};
}

// pi / 2 less the angle where the condition holds, and the angle elsewhere.
Value* ComplementIf(Builder& builder, Value* condition, Value* angle) {
  Value* rest = builder.CreateFSub(Floats(builder, angle).Number(pi / 2), angle);
  return builder.CreateSelect(condition, rest, angle);
}

}  // namespace

Value* EmitSin(Builder& builder, Value* x) {
  return UnlessHuge(builder, ShiftedSine(builder, x, 0), "sin", x);
}

Value* EmitCos(Builder& builder, Value* x) {
  return UnlessHuge(builder, ShiftedSine(builder, x, 1), "cos", x);
}

Value* EmitTan(Builder& builder, Value* x) {
  const auto [quadrant, sine, cosine] = ReduceAngle(builder, x);
  Value* is_odd = IsOdd(builder, quadrant);
  Value* above = builder.CreateSelect(is_odd, builder.CreateFNeg(cosine), sine);
  Value* below = builder.CreateSelect(is_odd, sine, cosine);
  return UnlessHuge(builder, builder.CreateFDiv(above, below), "tan", x);
}

Value* EmitAsin(Builder& builder, Value* x) {
  const auto [is_complement, angle] = ArcOf(builder, x);
  return Floats(builder, x).CopySign(ComplementIf(builder, is_complement, angle), x);
}

Value* EmitAcos(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  const auto [is_complement, angle] = ArcOf(builder, x);
  Value* with_sign = floats.CopySign(angle, x);
  Value* end = builder.CreateSelect(floats.Below(x, 0), floats.Number(pi), floats.Number(0));
  Value* near_end = builder.CreateFAdd(end, with_sign);
  return builder.CreateSelect(is_complement, near_end,
                              builder.CreateFSub(floats.Number(pi / 2), with_sign));
}

Value* EmitAtan(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* size = floats.Abs(x);
  Value* is_large = floats.Above(size, 1);
  Value* small = builder.CreateSelect(is_large, builder.CreateFDiv(floats.Number(1), size), size);
  Value* angle =
      builder.CreateFMul(small, floats.Polynomial(kAtan, builder.CreateFMul(small, small)));
  return floats.CopySign(ComplementIf(builder, is_large, angle), x);
}

}  // namespace hone
