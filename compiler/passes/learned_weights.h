#pragma once

#include "compiler/ir/tensor.h"

namespace hone {

// Whether a constant looks like the result of training: float32 of moderate size and both signs,
// with many values, which are neither whole numbers nor mostly zero. Masks, selections, counts and
// filter banks do not, and their users rely on exact results.
bool LooksLearned(const Tensor& constant);

}  // namespace hone
