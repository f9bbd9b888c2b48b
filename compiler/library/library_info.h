#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/library/build_library.h"
#include "compiler/library/compiled_task.h"
#include "compiler/library/library.h"

namespace hone {

// The JSON that build_library.h describes. `options.name` must be set.
std::string WriteLibraryInfo(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                             int64_t weight_bytes, const LibraryOptions& options);

// Nothing if the text is not a library's info.
std::optional<LibraryDescription> ReadLibraryInfo(std::string_view info);

// A JSON object of just its fields "ranges" and "points".
std::string WriteSizesInfo(const v1::Plan& plan);

}  // namespace hone
