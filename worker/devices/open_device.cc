#include "worker/devices/open_device.h"

#include "worker/cpu/cpu_device.h"

namespace hone {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const v1::DeviceClass& device_class) {
  return OpenCpuDevice(device_class);
}

}  // namespace hone
