#pragma once

#include <string>
#include <string_view>

#include "compiler/onnx/file/tensor_file.h"

// NumPy's .npy format, versions 1 to 3.
namespace hone::onnx {

bool IsNpy(std::string_view bytes);
TensorData DecodeNpy(const Bytes& file);
std::string EncodeNpy(const TensorData& tensor);

}  // namespace hone::onnx
