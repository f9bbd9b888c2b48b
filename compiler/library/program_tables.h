#pragma once

#include <span>
#include <string>
#include <string_view>

#include "compiler/library/build_library.h"
#include "compiler/library/weights.h"

namespace hone {

// Holds the info as a C string, so that it can be read without running the library.
inline constexpr std::string_view kInfoSection = ".hone_info";
// Comes last in memory, where its size moves nothing else and is not limited to 2 GiB.
inline constexpr std::string_view kWeightsSection = ".hone_weights";

// Assembly text, for any architecture, that defines the `hone_program` of runtime/program.h. Its
// weights section is a stub, which is to be grown once the library is linked.
std::string ProgramTables(const v1::Plan& plan, std::span<const CompiledTask> tasks,
                          const Weights& weights, const LibraryOptions& options,
                          std::string_view info);

}  // namespace hone
