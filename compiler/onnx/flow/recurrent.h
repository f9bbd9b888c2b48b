#pragma once

#include "compiler/onnx/node.h"

namespace hone::onnx {

// What happens to a layer's inputs and states before they meet its weights.
using Rounding = Array (*)(const Array&);

Values Lstm(const Node& node, Rounding rounding);

}  // namespace hone::onnx
