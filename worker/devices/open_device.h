#pragma once

#include "worker/device.h"

namespace hone {

// The DeviceOpener that knows every kind of device.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const v1::DeviceClass& device_class);

}  // namespace hone
