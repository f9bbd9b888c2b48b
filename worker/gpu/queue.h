#pragma once

#include <memory>
#include <span>

#include "base/bytes.h"
#include "compiler/compiled_kernel.h"
#include "compiler/gpu/target.h"
#include "runtime/gpu/driver.h"
#include "worker/device.h"

namespace hone::gpu {

// A kernel on a device, at fixed sizes.
struct LoadedKernel : DeviceKernel {
  CompiledKernel compiled;
  std::shared_ptr<void> module;
  std::vector<std::shared_ptr<void>> functions;  // by step
};

// The runtime's driver, as objects that free themselves. Use it from one thread at a time.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  // InvalidArgument if there is no such device.
  static absl::StatusOr<std::shared_ptr<Queue>> Open(Api api, int ordinal);
  ~Queue() { driver_.close(&gpu_); }

  const HoneGpu& facts() const { return gpu_; }
  // The first failure since the last call. Until then, nothing more is done.
  absl::Status TakeStatus();

  // Throws std::bad_alloc.
  DeviceMemory Allocate(int64_t bytes);
  void Upload(const DeviceMemory& target, std::string_view bytes);
  Bytes Download(const DeviceMemory& source);

  // Its sizes must be bound. Several threads may load at once.
  absl::StatusOr<std::shared_ptr<const DeviceKernel>> Load(CompiledKernel compiled);
  void Launch(const DeviceCall& call, const DeviceMemory& scratch, const DeviceMemory& status);
  // Seconds for all that `launch` queues: as one graph, where the driver has them.
  double Time(const std::function<void()>& launch);
  bool has_graphs() const { return driver_.replay != nullptr; }

 private:
  explicit Queue(const HoneGpuDriver& driver) : driver_(driver) {}
  std::shared_ptr<void> Own(void* object, void (*free)(HoneGpu*, void*));

  const HoneGpuDriver& driver_;
  HoneGpu gpu_{};
};

}  // namespace hone::gpu
