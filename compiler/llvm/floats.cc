#include "compiler/llvm/floats.h"

namespace hone {

using llvm::Value;

Floats::Floats(llvm::IRBuilder<>& builder, Value* like)
    : builder_(builder),
      floats_(like->getType()->getScalarType()->isDoubleTy()
                  ? like->getType()
                  : like->getType()->getWithNewType(builder.getFloatTy())),
      integers_(floats_->getWithNewType(builder.getIntNTy(floats_->getScalarSizeInBits()))) {}

Value* Floats::Number(double value) const { return llvm::ConstantFP::get(floats_, value); }
Value* Floats::Integer(uint64_t value) const { return llvm::ConstantInt::get(integers_, value); }
Value* Floats::Bits(Value* x) const { return builder_.CreateBitCast(x, integers_); }
Value* Floats::FromBits(Value* bits) const { return builder_.CreateBitCast(bits, floats_); }
Value* Floats::Convert(Value* integer) const { return builder_.CreateSIToFP(integer, floats_); }
Value* Floats::Extend(Value* narrow) const { return builder_.CreateZExt(narrow, integers_); }

Value* Floats::Splat(Value* scalar) const {
  const auto* vector = llvm::dyn_cast<llvm::VectorType>(floats_);
  return vector == nullptr ? scalar : builder_.CreateVectorSplat(vector->getElementCount(), scalar);
}

Value* Floats::Widen(Value* x) const {
  return builder_.CreateFPCast(x, floats_->getWithNewType(builder_.getDoubleTy()));
}

Value* Floats::Narrow(Value* wide) const { return builder_.CreateFPCast(wide, floats_); }

Value* Floats::Below(Value* x, double limit) const {
  return builder_.CreateFCmpOGT(Number(limit), x);
}

Value* Floats::Above(Value* x, double limit) const {
  return builder_.CreateFCmpOLT(Number(limit), x);
}

Value* Floats::Plus(Value* x, double term) const { return builder_.CreateFAdd(x, Number(term)); }

Value* Floats::Times(Value* x, double factor) const {
  return builder_.CreateFMul(x, Number(factor));
}

Value* Floats::Abs(Value* x) const {
  return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
}

Value* Floats::Sqrt(Value* x) const {
  return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x);
}

Value* Floats::CopySign(Value* magnitude, Value* sign) const {
  return builder_.CreateCopySign(magnitude, sign);
}

Value* Floats::MultiplyAdd(Value* a, Value* b, Value* c) const {
  return builder_.CreateIntrinsic(floats_, llvm::Intrinsic::fmuladd, {a, b, c});
}

Value* Floats::AtMost(Value* x, double high) const {
  return builder_.CreateSelect(Above(x, high), Number(high), x);
}

Value* Floats::Clamp(Value* x, double low, double high) const {
  return AtMost(builder_.CreateSelect(Below(x, low), Number(low), x), high);
}

Value* Floats::Polynomial(std::span<const double> coefficients, Value* x, double scale) const {
  Value* sum = Number(coefficients.back() * scale);
  for (size_t power = coefficients.size() - 1; power-- > 0;) {
    sum = MultiplyAdd(sum, x, Number(coefficients[power] * scale));
  }
  return sum;
}

std::vector<double> InverseFactorials(int first, int step, double sign, int count) {
  std::vector<double> coefficients;
  double factorial = 1;
  for (int n = 0; std::ssize(coefficients) < count; factorial *= ++n) {
    if (n < first || (n - first) % step != 0) continue;
    coefficients.push_back((coefficients.size() % 2 == 0 ? 1 : sign) / factorial);
  }
  return coefficients;
}

}  // namespace hone
