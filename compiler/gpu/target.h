#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "hone/v1/trial.pb.h"

namespace hone::gpu {

enum class Api : uint8_t { kCuda, kOpenCl };

inline constexpr int kWarp = 32;
inline constexpr int kMostThreads = 256;  // of a block
inline constexpr int kWidestAccess = 16;  // in bytes

// All that schedules and lowering know about a GPU.
struct Target {
  Api api = Api::kOpenCl;
  int sm = 0;  // the compute capability, as in sm_80; 0 for OpenCL
  int multiprocessors = 1;
  int64_t shared_bytes = 0;  // that a block may use
  int64_t cache_bytes = 0;
  bool has_aarch64_host = false;  // or else x86-64

  bool is_cuda() const { return api == Api::kCuda; }
  bool has_async_copies() const { return sm >= 80; }
  // The oldest that can run its code.
  int least_sm() const { return sm >= 80 ? 80 : 75; }
  std::string name() const;
};

// Whether --target means a GPU, here or elsewhere.
bool NamesGpu(std::string_view name);

// For "cuda:sm_90" or "opencl:1.2", perhaps followed by "+aarch64", with the sizes of a typical
// device.
absl::StatusOr<Target> ResolveTarget(std::string_view name);

// A class keeps the multiprocessors as its threads, and the shared memory as its level 1.
absl::StatusOr<Target> TargetOf(const v1::DeviceClass& device_class);

}  // namespace hone::gpu
