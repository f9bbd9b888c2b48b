#include "worker/devices/open_device.h"

#include "base/status_macros.h"
#include "compiler/cpu/targets.h"
#include "compiler/usable_cores.h"
#include "worker/cpu/cpu_device.h"
#include "worker/cpu/host.h"
#include "worker/gpu/gpu_device.h"

namespace hone {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const v1::DeviceClass& device_class, int gpu) {
  return gpu::NamesGpu(device_class.target()) ? gpu::OpenGpuDevice(device_class, gpu)
                                              : OpenCpuDevice(device_class);
}

absl::StatusOr<v1::Device> DescribeTarget(const std::string& target, std::optional<int> threads,
                                          std::optional<int> gpu) {
  if (gpu::NamesGpu(target)) {
    if (threads)
      return absl::InvalidArgumentError("--threads is for CPUs, and not for --target " + target);
    return gpu::DescribeGpu(target, gpu.value_or(0));
  }
  if (gpu) return absl::InvalidArgumentError("--gpu needs --target cuda or --target opencl");
  HONE_ASSIGN_OR_RETURN(const Target resolved, ResolveTarget(target.empty() ? "host" : target));
  return DescribeDevice(resolved, threads.value_or(UsableCores()));
}

}  // namespace hone
