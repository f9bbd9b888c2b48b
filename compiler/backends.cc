#include "compiler/backends.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "compiler/cpu/backend.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/gpu/backend.h"

namespace hone {

bool IsClassName(const std::string& name) {
  const auto is_safe = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  };
  return !name.empty() && name.size() <= 128 && absl::ascii_isalnum(name[0]) &&
         std::ranges::all_of(name, is_safe);
}

absl::StatusOr<std::unique_ptr<Backend>> BackendFor(const v1::DeviceClass& device_class) {
  if (!IsClassName(device_class.name())) {
    return absl::InvalidArgumentError(
        "a device class needs a name of up to 128 letters, digits, '-', '_' and '.'");
  }
  if (gpu::NamesGpu(device_class.target())) {
    HONE_ASSIGN_OR_RETURN(const gpu::Target target, gpu::TargetOf(device_class));
    return gpu::MakeBackend(target);
  }
  HONE_ASSIGN_OR_RETURN(Target target, TargetOf(device_class));
  return CpuBackend(std::move(target), device_class.threads());
}

std::vector<std::string> CodegenVersions() {
  return {CodegenVersion(), gpu::CodegenVersion(gpu::Api::kCuda),
          gpu::CodegenVersion(gpu::Api::kOpenCl)};
}

}  // namespace hone
