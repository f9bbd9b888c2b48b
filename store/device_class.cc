#include "store/device_class.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "compiler/cpu/targets.h"

namespace hone {

bool IsClassName(const std::string& name) {
  const auto is_safe = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  };
  return !name.empty() && name.size() <= 128 && absl::ascii_isalnum(name[0]) &&
         std::ranges::all_of(name, is_safe);
}

absl::StatusOr<Target> TargetOf(const v1::DeviceClass& device_class) {
  const std::string& name = device_class.name();
  if (!IsClassName(name)) {
    return absl::InvalidArgumentError(
        "a device class needs a name of up to 128 letters, digits, '-', '_' and '.'");
  }
  const auto is_size = [](int64_t bytes) { return bytes >= 1024 && bytes <= int64_t{1} << 40; };
  if (device_class.target() == "host" || device_class.threads() < 1 ||
      device_class.threads() > 1024 || !is_size(device_class.l1_bytes()) ||
      !is_size(device_class.l2_bytes()) || !is_size(device_class.l3_bytes())) {
    return absl::InvalidArgumentError("the device class " + name +
                                      " needs a named target, a thread count and cache sizes");
  }
  HONE_ASSIGN_OR_RETURN(Target target, ResolveTarget(device_class.target()));
  target.l1_bytes = device_class.l1_bytes();
  target.l2_bytes = device_class.l2_bytes();
  target.l3_bytes = device_class.l3_bytes();
  return target;
}

}  // namespace hone
