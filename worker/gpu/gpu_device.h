#pragma once

#include "compiler/gpu/target.h"
#include "worker/device.h"

namespace hone::gpu {

// For "cuda" or "opencl", this machine's device. For a full target, the same if it can run that,
// and else a typical one. Times nothing.
absl::StatusOr<v1::Device> DescribeGpu(const std::string& name, int ordinal);

// After a failure of the driver, it ends the process: a bad access ruins a CUDA context, so no
// later result could be trusted.
absl::StatusOr<std::unique_ptr<Device>> OpenGpuDevice(const v1::DeviceClass& device_class,
                                                      int ordinal);

}  // namespace hone::gpu
