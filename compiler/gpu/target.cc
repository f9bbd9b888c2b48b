#include "compiler/gpu/target.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace hone::gpu {
namespace {

constexpr char kOpenCl[] = "opencl:1.2";
constexpr char kOnAarch64[] = "+aarch64";
constexpr std::string_view kCuda = "cuda:sm_";

// From each capability on. Code must also fit the later GPUs that have the least shared memory.
constexpr Target kCudaTargets[] = {{Api::kCuda, 75, 40, 64 << 10, 4 << 20},
                                   {Api::kCuda, 80, 108, 96 << 10, 40 << 20},
                                   {Api::kCuda, 86, 72, 96 << 10, 6 << 20},
                                   {Api::kCuda, 90, 132, 96 << 10, 50 << 20}};

}  // namespace

std::string Target::name() const {
  return (is_cuda() ? std::string(kCuda) + std::to_string(sm) : kOpenCl) +
         (has_aarch64_host ? kOnAarch64 : "");
}

bool NamesGpu(std::string_view name) {
  return name.starts_with("cuda") || name.starts_with("opencl");
}

absl::StatusOr<Target> ResolveTarget(std::string_view name) {
  const bool is_on_aarch64 = name.ends_with(kOnAarch64);
  if (is_on_aarch64) name.remove_suffix(sizeof kOnAarch64 - 1);
  if (name == kOpenCl) return Target{Api::kOpenCl, 0, 16, 32 << 10, 1 << 20, is_on_aarch64};
  int sm = 0;
  if (!name.starts_with(kCuda) || !absl::SimpleAtoi(std::string(name.substr(kCuda.size())), &sm) ||
      sm < kCudaTargets[0].sm || sm > 999) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown target \"", std::string(name),
                     "\"\nfor a GPU here, give cuda or opencl; for one elsewhere, cuda:sm_75 or "
                     "later, or ",
                     kOpenCl));
  }
  Target target = std::ranges::upper_bound(kCudaTargets, sm, {}, &Target::sm)[-1];
  target.sm = sm;
  target.has_aarch64_host = is_on_aarch64;
  return target;
}

absl::StatusOr<Target> TargetOf(const v1::DeviceClass& device_class) {
  HONE_ASSIGN_OR_RETURN(Target target, ResolveTarget(device_class.target()));
  if (device_class.threads() < 1 || device_class.threads() > 4096 ||
      device_class.l1_bytes() < 16 << 10 || device_class.l1_bytes() > target.shared_bytes) {
    return absl::InvalidArgumentError("the device class " + device_class.name() +
                                      " needs a count of multiprocessors and their shared memory");
  }
  target.multiprocessors = device_class.threads();
  target.shared_bytes = device_class.l1_bytes();
  target.cache_bytes = std::max<int64_t>(device_class.l2_bytes(), 0);
  return target;
}

}  // namespace hone::gpu
