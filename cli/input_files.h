#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "compiler/library/library.h"

namespace hone {

Argument InputFlag(std::vector<std::string>& bindings);

// From the values of --input, the elements of each of a library's inputs; nothing where none is
// given. A file of another shape or type is InvalidArgument.
absl::StatusOr<std::vector<std::optional<Bytes>>> ReadInputFiles(
    std::span<const LibraryTensor> inputs, std::span<const std::string> bindings);

// Such as "float32 [1,3,224,224]".
std::string TypeAndShape(DType type, const std::vector<int64_t>& shape);

}  // namespace hone
