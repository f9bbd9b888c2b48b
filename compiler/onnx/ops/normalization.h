#pragma once

#include <optional>
#include <vector>

#include "compiler/onnx/arrays.h"

namespace hone::onnx {

// The statistics keep the normalised axes, with size 1.
struct Normalization {
  Array y;
  Array mean;
  Array inverse_deviation;
};

Normalization LayerNorm(const Array& x, const std::vector<int>& axes, double epsilon,
                        const Array& scale, const std::optional<Array>& bias);
// It takes the mean to be 0.
Normalization RmsNorm(const Array& x, const std::vector<int>& axes, double epsilon,
                      const Array& scale);

}  // namespace hone::onnx
