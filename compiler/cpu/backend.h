#pragma once

#include "compiler/backend.h"
#include "compiler/cpu/target.h"

namespace hone {

std::unique_ptr<Backend> CpuBackend(Target target, int threads);

// InvalidArgument unless the class is a CPU's, with a named target, threads and cache sizes.
absl::StatusOr<Target> TargetOf(const v1::DeviceClass& device_class);

}  // namespace hone
