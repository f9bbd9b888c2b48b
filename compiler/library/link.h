#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/cpu/target.h"
#include "compiler/library/build_library.h"
#include "compiler/library/compiled_task.h"

namespace hone {

// A shared object of the kernels, the runtime and the program's tables, which exports `hone_model`
// and the same function as NAME_model. Works in a scratch folder beside `output`. Thread-safe.
absl::StatusOr<Bytes> LinkLibrary(std::span<const CompiledTask> tasks, const std::string& tables,
                                  const LibraryOptions& options,
                                  const std::filesystem::path& output);

}  // namespace hone
