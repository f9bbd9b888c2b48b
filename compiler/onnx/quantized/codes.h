#pragma once

#include "compiler/ir/expr.h"

namespace hone::onnx {

// Whether it is a code for a float, and not for an integer.
bool IsSmallFloat(DType type);

// The number that a code stands for: an int8 or a float32. Other values stay as they are.
Expr Decoded(const Expr& value);
// The code for a number, as Cast defines it. Without `saturates`, a float that is too large becomes
// infinite or NaN where the type can say so.
Expr Encoded(const Expr& value, DType type, bool saturates);

// A float that is rounded to even, moved by the zero point and clamped to the range.
Expr Rounded(const Expr& value, const Expr& zero_point, Range range);

// The ends of an integer type, which may be a code.
Range RangeOf(DType type);

}  // namespace hone::onnx
