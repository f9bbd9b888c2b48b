#pragma once

#include <optional>

#include "compiler/ir/expr.h"
#include "compiler/onnx/shapes/sizes.h"

namespace hone::onnx {

// The value of an integer or bool expression as an index, if it reads no tensor and has such a
// form. It may pass through floats, as in floor(height * 0.5), where their rounding changes
// nothing.
std::optional<Index> AsIndex(const Expr& expr, Sizes& sizes);

// Whether an index is small enough to compute with, both in its values and in its text.
bool IsManageable(const Index& index);

}  // namespace hone::onnx
