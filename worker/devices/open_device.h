#pragma once

#include "worker/device.h"

namespace hone {

// The DeviceOpener that knows every kind of device.
absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const v1::DeviceClass& device_class,
                                                   int gpu = 0);

// The device that --target, --threads and --gpu mean, without a roofline. Times nothing.
absl::StatusOr<v1::Device> DescribeTarget(const std::string& target, std::optional<int> threads,
                                          std::optional<int> gpu);

}  // namespace hone
