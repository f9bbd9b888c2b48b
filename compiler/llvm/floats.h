#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "llvm/IR/IRBuilder.h"

namespace hone {

// Emits arithmetic on scalars or vectors of one floating-point type.
class Floats {
 public:
  // For the lanes of `like`, and its type if that is float64. Otherwise for float32.
  Floats(llvm::IRBuilder<>& builder, llvm::Value* like);

  bool is_float64() const { return floats_->getScalarType()->isDoubleTy(); }
  int mantissa_bits() const { return is_float64() ? 52 : 23; }
  int exponent_bias() const { return is_float64() ? 1023 : 127; }

  llvm::Value* Number(double value) const;
  llvm::Value* Integer(uint64_t value) const;
  llvm::Value* Bits(llvm::Value* x) const;
  llvm::Value* FromBits(llvm::Value* bits) const;
  llvm::Value* Convert(llvm::Value* integer) const;
  llvm::Value* Extend(llvm::Value* narrow) const;
  llvm::Value* Splat(llvm::Value* scalar) const;
  // To float64 and back.
  llvm::Value* Widen(llvm::Value* x) const;
  llvm::Value* Narrow(llvm::Value* wide) const;
  // Adding this rounds a small number to an integer, which then stands in the low bits.
  double rounding_shift() const { return is_float64() ? 0x1.8p52 : 0x1.8p23; }

  // Both are false for NaN.
  llvm::Value* Below(llvm::Value* x, double limit) const;
  llvm::Value* Above(llvm::Value* x, double limit) const;
  llvm::Value* Plus(llvm::Value* x, double term) const;
  llvm::Value* Times(llvm::Value* x, double factor) const;
  llvm::Value* Abs(llvm::Value* x) const;
  llvm::Value* Sqrt(llvm::Value* x) const;
  llvm::Value* CopySign(llvm::Value* magnitude, llvm::Value* sign) const;
  // Rounded once or twice.
  llvm::Value* MultiplyAdd(llvm::Value* a, llvm::Value* b, llvm::Value* c) const;
  // Both pass a NaN on.
  llvm::Value* AtMost(llvm::Value* x, double high) const;
  llvm::Value* Clamp(llvm::Value* x, double low, double high) const;
  // The lowest power comes first.
  llvm::Value* Polynomial(std::span<const double> coefficients, llvm::Value* x,
                          double scale = 1) const;

 private:
  llvm::IRBuilder<>& builder_;
  llvm::Type* floats_;
  llvm::Type* integers_;
};

// Taylor coefficients: 1 / first!, sign / (first + step)!, 1 / (first + 2 step)! and so on.
std::vector<double> InverseFactorials(int first, int step, double sign, int count);

}  // namespace hone
