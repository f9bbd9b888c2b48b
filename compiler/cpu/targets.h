#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "base/cpus.h"
#include "compiler/cpu/target.h"

namespace hone {

// Takes "host", "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64" or an LLVM CPU name, perhaps with
// extensions for dot instructions, as in "aarch64+dotprod". Any other name is InvalidArgument. Only
// "host" depends on this machine: it is the CPU's LLVM name with the extensions and cache sizes
// found here. Its `name`, given back to this function on any machine, selects the same extensions.
absl::StatusOr<Target> ResolveTarget(std::string_view name);

// What "host" is on one CPU. ResolveTarget takes the first in the affinity mask.
Target HostTarget(const CpuTopology& topology, int cpu);

bool HostCanRun(const Target& target);

}  // namespace hone
