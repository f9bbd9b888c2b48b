#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/onnx/file/messages.h"
#include "compiler/onnx/file/model_file.h"
#include "compiler/onnx/file/tensor_file.h"

namespace hone::onnx {

// The name of any of ONNX's element types, and the same as a type that Hone has.
std::string ElementTypeName(int64_t number);
DType StoredType(int64_t number);
// The same for a type to compute in, which no code is.
DType SupportedType(int64_t number);

void CheckRank(size_t rank);

// The size of a tensor. Refuses a negative extent, and one that is over the limit on bytes even
// without its empty axes.
int64_t CheckedBytes(DType type, const std::vector<int64_t>& shape);

// `file` is what the tensor was parsed from. Raw elements are not copied.
TensorData DecodeTensor(const TensorProto& tensor, const Bytes& file, const SideFiles& side_files);

}  // namespace hone::onnx
