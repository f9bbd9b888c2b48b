#include "compiler/llvm/hyperbolic.h"

#include <limits>
#include <numbers>

#include "compiler/llvm/floats.h"
#include "compiler/llvm/polynomials.h"

namespace hone {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

// (exp(|x|) - 1) / 4, which stays finite until sinh and cosh have overflowed.
Value* QuarterExpm1(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  return EmitScaledExpm1(builder, floats.AtMost(floats.Abs(x), 89.5), -2);
}

// Corrects for the part of x that 1 + x rounded away.
Value* Log1p(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* sum = floats.Plus(x, 1);
  Value* correction = builder.CreateFDiv(builder.CreateFSub(x, floats.Plus(sum, -1)), sum);
  correction = builder.CreateSelect(floats.Below(sum, 0x1p24), correction, floats.Number(0));
  return builder.CreateFAdd(EmitLog(builder, sum), correction);
}

// log(1 + small), or log(2 x) where x is so large that the two agree and a square could overflow.
Value* AreaOf(Builder& builder, Value* x, Value* small) {
  const Floats floats(builder, x);
  Value* is_large = floats.Above(x, 0x1p30);
  Value* log = Log1p(builder, builder.CreateSelect(is_large, x, small));
  return builder.CreateSelect(is_large, floats.Plus(log, std::numbers::ln2), log);
}

}  // namespace

Value* EmitSinh(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* quarter = QuarterExpm1(builder, x);
  Value* ratio = builder.CreateFDiv(quarter, floats.Plus(quarter, 0.25));
  Value* size = floats.MultiplyAdd(ratio, floats.Number(0.5), floats.Times(quarter, 2));
  // A quarter of a subnormal has lost bits.
  return builder.CreateSelect(floats.Below(floats.Abs(x), 0x1p-12), x, floats.CopySign(size, x));
}

Value* EmitCosh(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* half = floats.MultiplyAdd(QuarterExpm1(builder, x), floats.Number(2), floats.Number(0.5));
  return builder.CreateFAdd(half, builder.CreateFDiv(floats.Number(0.25), half));
}

Value* EmitAsinh(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* size = floats.Abs(x);
  Value* square = builder.CreateFMul(x, x);
  Value* rest = builder.CreateFDiv(square, floats.Plus(floats.Sqrt(floats.Plus(square, 1)), 1));
  return floats.CopySign(AreaOf(builder, size, builder.CreateFAdd(size, rest)), x);
}

Value* EmitAcosh(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* less = floats.Plus(x, -1);
  Value* root = floats.Sqrt(builder.CreateFMul(less, floats.Plus(x, 1)));
  Value* area = AreaOf(builder, x, builder.CreateFAdd(less, root));
  return builder.CreateSelect(floats.Below(x, 1),
                              floats.Number(std::numeric_limits<double>::quiet_NaN()), area);
}

Value* EmitAtanh(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  Value* size = floats.Abs(x);
  Value* ratio = builder.CreateFDiv(size, builder.CreateFSub(floats.Number(1), size));
  return floats.CopySign(floats.Times(Log1p(builder, floats.Times(ratio, 2)), 0.5), x);
}

Value* EmitFloat64Tanh(Builder& builder, Value* x) {
  const Floats floats(builder, x);
  constexpr double kRoundsToOne = 20;
  Value* power =
      EmitScaledExpm1(builder, floats.Times(floats.AtMost(floats.Abs(x), kRoundsToOne), 2), 0);
  return floats.CopySign(builder.CreateFDiv(power, floats.Plus(power, 2)), x);
}

}  // namespace hone
