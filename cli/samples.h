#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/onnx/file/tensor_file.h"

namespace hone {

// The files that --samples names, in order: itself, or a folder's .npz files. None for "".
absl::StatusOr<std::vector<std::string>> SampleFiles(const std::string& path);

// One request: the arrays of an .npz file, by name.
absl::StatusOr<std::map<std::string, TensorData>> ReadSample(const std::string& file);

}  // namespace hone
