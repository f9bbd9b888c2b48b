#pragma once

#include "compiler/ir/tensor.h"

namespace hone {

// Whether a float32 constant has infinities, NaN, extreme magnitudes, or values that tower over the
// rest. An algorithm that adds weights to each other, or to activations, would lose the others'
// digits.
bool HasExtremeWeights(const Tensor& constant);

}  // namespace hone
