#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/ir/dtype.h"

namespace hone {

// Dense, row-major and little-endian. The data may be unaligned.
struct TensorData {
  DType type = DType::kFloat32;
  std::vector<int64_t> shape;
  Bytes data;
};

// Reads a NumPy .npy file, in either order and byte order, or an ONNX TensorProto (.pb). Messages
// start with the path.
absl::StatusOr<TensorData> ReadTensorFile(const std::filesystem::path& path);

// The contents of a .npy file. Messages start with `name`.
absl::StatusOr<TensorData> ParseNpy(const std::string& name, const Bytes& contents);

// Writes a .npy file, whole or not at all. NumPy lacks bfloat16, so that type is "<V2".
absl::Status WriteNpyFile(const std::filesystem::path& path, const TensorData& tensor);

}  // namespace hone
