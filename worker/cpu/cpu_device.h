#pragma once

#include <memory>

#include "worker/device.h"

namespace hone {

// The cores that this process may use, with the class's target, caches and threads.
absl::StatusOr<std::unique_ptr<Device>> OpenCpuDevice(const v1::DeviceClass& device_class);

}  // namespace hone
