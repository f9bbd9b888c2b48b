#pragma once

#include "compiler/onnx/arrays.h"

namespace hone::onnx {

struct Spectrum {
  Index bins;     // the first frequencies, which are all that is computed
  int parts = 2;  // 1 leaves out the imaginary part
  bool is_inverse = false;
};

// The discrete Fourier transform of [..., length, parts], as [..., bins, parts], in which the parts
// are the real and perhaps the imaginary one. The inverse is not divided by the length.
Array Fourier(const Array& x, const Spectrum& spectrum);

}  // namespace hone::onnx
