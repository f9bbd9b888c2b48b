#include "compiler/llvm/trigonometry.h"

#include <array>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/op.h"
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

// Parts of 2 / pi. They have 26 bits, so their products with a float32 are exact in float64.
constexpr std::array kTwoOverPi = {0x28be60dp-26, 0x2e4e441p-52,  0x14a7f09p-78,  0x357d1f5p-104,
                                   0xd37703p-130, 0x1b62959p-156, 0x24f10e4p-182, 0x41fe51p-208};

// x = n pi / 2 + r, in float64.
struct ReducedAngle {
  Value* n;  // an integer with the same low bits
  Value* r;
};

// Cody and Waite's reduction, up to kLargestAngle.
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
  return {wide.Bits(shifted), r};
}

// Payne and Hanek's reduction, for any float32. Each product loses its whole turns at once, and the
// sum its whole quadrants, so nothing is rounded until it is small.
ReducedAngle ReduceHugeAngle(Builder& builder, Value* x) {
  x = Floats(builder, x).Widen(x);
  const Floats wide(builder, x);
  Value* parts = llvm::ConstantDataVector::get(builder.getContext(), kTwoOverPi);
  const std::vector<Value*> totals = Repeat(
      builder, kTwoOverPi.size(), {wide.Integer(0), wide.Number(0)},
      [&](Value* step, std::span<Value* const> sums) -> std::vector<Value*> {
        Value* product =
            builder.CreateFMul(x, wide.Splat(builder.CreateExtractElement(parts, step)));
        Value* turns =
            builder.CreateUnaryIntrinsic(llvm::Intrinsic::nearbyint, wide.Times(product, 0.25));
        Value* sum = builder.CreateFAdd(sums[1], wide.MultiplyAdd(turns, wide.Number(-4), product));
        Value* shifted = wide.Plus(sum, wide.rounding_shift());
        return {builder.CreateAdd(sums[0], wide.Bits(shifted)),
                builder.CreateFSub(sum, wide.Plus(shifted, -wide.rounding_shift()))};
      });
  return {totals[0], wide.Times(totals[1], pi / 2)};
}

// The sine, cosine or tangent of an angle that has been reduced, in the type of `floats`.
Value* OfReducedAngle(Builder& builder, Op op, const Floats& floats, const ReducedAngle& angle) {
  Value* r = floats.Narrow(angle.r);
  Value* square = builder.CreateFMul(r, r);
  const int terms = floats.is_float64() ? 9 : 5;
  Value* sine =
      builder.CreateFMul(r, floats.Polynomial(InverseFactorials(1, 2, -1, terms), square));
  Value* cosine = floats.Polynomial(InverseFactorials(0, 2, -1, terms), square);
  Value* quadrant = builder.CreateTrunc(angle.n, floats.Integer(0)->getType());
  if (op == Op::kCos) quadrant = builder.CreateAdd(quadrant, floats.Integer(1));
  Value* is_odd = builder.CreateIsNotNull(builder.CreateAnd(quadrant, 1));
  if (op == Op::kTan) {
    Value* above = builder.CreateSelect(is_odd, builder.CreateFNeg(cosine), sine);
    return builder.CreateFDiv(above, builder.CreateSelect(is_odd, sine, cosine));
  }
  Value* sign =
      builder.CreateShl(builder.CreateAnd(quadrant, 2), r->getType()->getScalarSizeInBits() - 2);
  return floats.FromBits(
      builder.CreateXor(floats.Bits(builder.CreateSelect(is_odd, cosine, sine)), sign));
}

Value* OfAngle(Builder& builder, Op op, Value* x) {
  const Floats floats(builder, x);
  Value* quick = OfReducedAngle(builder, op, floats, ReduceAngle(builder, x));
  return UnlessRare(builder, quick, floats.Above(floats.Abs(x), kLargestAngle), [&] {
    return floats.is_float64() ? CallLibm(builder, std::string(OpName(op)), std::array{x})
                               : OfReducedAngle(builder, op, floats, ReduceHugeAngle(builder, x));
  });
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

Value* EmitSin(Builder& builder, Value* x) { return OfAngle(builder, Op::kSin, x); }
Value* EmitCos(Builder& builder, Value* x) { return OfAngle(builder, Op::kCos, x); }
Value* EmitTan(Builder& builder, Value* x) { return OfAngle(builder, Op::kTan, x); }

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
