#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/compiled_kernel.h"
#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target.h"
#include "compiler/ir/ir_dump.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Timings hold for one version only. Raise it with any change to the generated code.
inline constexpr int kCodegenRevision = 6;
// The revision and LLVM's major version, such as "3-llvm19".
std::string CodegenVersion();

// InvalidArgument if the schedule does not fit. Symbols start with `name`. Thread-safe.
absl::StatusOr<CompiledKernel> CompileKernel(const Subgraph& subgraph, const Schedule& schedule,
                                             const Target& target, std::string_view name,
                                             const IrDump& dump = {});

}  // namespace hone
