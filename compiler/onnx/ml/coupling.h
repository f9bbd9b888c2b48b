#pragma once

#include "compiler/onnx/arrays.h"

namespace hone::onnx {

// The probability of each class, as [rows, classes]. `beats` is a float32 [rows, classes, classes]:
// the probability of the first class if it is one of those two, and 0 where they are the same.
Array CoupledProbabilities(const Array& beats);

}  // namespace hone::onnx
