#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "compiler/ir/scalar.h"

namespace hone {

enum class Op : uint8_t {  // each has a row in op_info.cc
  // Leaves and structure; see the functions that build them in expr.h.
  kConstant,
  kIndex,
  kLoad,
  kAccumulator,
  kGuard,
  kCheckIndex,
  // To another type.
  kCast,
  kBitcast,
  // One float.
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kFloor,
  kCeil,
  kRoundEven,
  // One number.
  kNeg,
  kAbs,
  // One integer or bool: flips every bit.
  kNot,
  // Two numbers. Integers wrap; their kDiv truncates, and kDiv and kRem by zero give zero.
  // kRem has the dividend's sign. kMin and kMax pass a NaN on, and also take bools.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kRem,
  kMin,
  kMax,
  // Two floats.
  kPow,
  // Two integers or bools.
  kAnd,
  kOr,
  kXor,
  // Two integers. The shift is logical, and gives zero from the type's width on.
  kShiftLeft,
  kShiftRight,
  // Two numbers or bools, to a bool that is false if either is NaN.
  kEqual,
  kLess,
  kLessEqual,
  // A bool and two values, both of which are evaluated.
  kSelect,
  // Three floats: a * b + c, rounded once or twice. Nothing else fuses a product into a sum, since
  // two readers of one product must see the same value.
  kMultiplyAdd,
  // A float32 and a uint8 zero point: the first rounded to even, plus the second, saturated to a
  // uint8. NaN gives 0.
  kQuantize,
};

std::string_view OpName(Op op);
std::optional<Op> OpFromName(std::string_view name);

// The type that an arithmetic operation gives, or nothing if it does not take these operands.
std::optional<DType> ResultType(Op op, std::span<const DType> operands);

// The meaning of conversions and arithmetic. `type` is that of the result.
Scalar EvaluateOp(Op op, DType type, std::span<const Scalar> operands);

}  // namespace hone
