#pragma once

#include <string_view>

#include "compiler/onnx/ops/operators.h"

// The families of the domain ai.onnx.ml.
namespace hone::onnx {

constexpr std::string_view kMlDomain = "ai.onnx.ml";

Operators EncoderOperators();
Operators FeatureOperators();
Operators LabelOperators();
Operators LinearOperators();
Operators SupportVectorOperators();
Operators TreeOperators();

}  // namespace hone::onnx
