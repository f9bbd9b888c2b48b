#pragma once

#include <optional>

#include "compiler/ir/expr.h"
#include "compiler/onnx/shapes/sizes.h"

namespace hone::onnx {

// The value of an integer or bool expression as an index, if it reads no tensor and has such a
// form. It may pass through floats, as in floor(height * 0.5), where their rounding changes
// nothing. Where a size is open, each run checks that the types hold their values.
std::optional<Index> AsIndex(const Expr& expr, Sizes& sizes);

}  // namespace hone::onnx
