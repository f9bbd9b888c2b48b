#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/flags/command.h"
#include "compiler/library/library.h"
#include "compiler/onnx/file/tensor_file.h"

namespace hone {

Argument InputFlag(std::vector<std::string>& bindings);

// Each of a library's inputs; nothing where none is given.
using GivenInputs = std::vector<std::optional<TensorData>>;

// From the values of --input. A file of another shape or type is InvalidArgument. Sizes with ranges
// are left to the library to check.
absl::StatusOr<GivenInputs> ReadInputFiles(std::span<const LibraryTensor> inputs,
                                           std::span<const std::string> bindings);
// The same from a file of --samples, which must have them all.
absl::StatusOr<GivenInputs> ReadSampleInputs(std::span<const LibraryTensor> inputs,
                                             const std::string& file);

// Such as "float32 [1,3,224,224]".
std::string TypeAndShape(DType type, const std::vector<int64_t>& shape);
// The same with names for the sizes that are not yet set: "int64 [batch,length]".
std::string TypeAndShape(const LibraryTensor& tensor);

// Refuses an output file that one of the bindings names.
absl::Status CheckIsNoInputFile(const std::string& output, std::span<const LibraryTensor> inputs,
                                std::span<const std::string> bindings);

}  // namespace hone
