#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/plan.pb.h"
#include "worker/device.h"
#include "worker/watchdog.h"

namespace hone {

// A whole model on a device, with several schedules for each task. Its memory is laid out as in a
// library, but the packed weights are synthetic, so its times are true and its outputs meaningless.
class LoadedPlan {
 public:
  // `schedules` are by task. The plan and the device must outlive the object.
  static absl::StatusOr<LoadedPlan> Load(const v1::Plan& plan,
                                         const std::vector<std::vector<std::string>>& schedules,
                                         Device& device, Watchdog watchdog);

  // `choices` gives each call the index of one of its task's schedules.
  Device::Timing Run(const std::vector<int>& choices);

 private:
  LoadedPlan(const v1::Plan& plan, Device& device, Watchdog watchdog)
      : plan_(plan), device_(device), watchdog_(watchdog) {}
  absl::Status Compile(const std::vector<std::vector<std::string>>& schedules);
  absl::StatusOr<DeviceMemory> MemoryOf(const v1::Plan::Operand& operand, int64_t bytes);
  DeviceMemory PreparedMemory(const v1::Plan::Call& call);
  absl::StatusOr<std::vector<DeviceCall>> Bind(const v1::Plan::Call& call);

  const v1::Plan& plan_;
  Device& device_;
  Watchdog watchdog_;
  std::vector<Subgraph> subgraphs_;                                        // at their points
  std::vector<std::vector<std::shared_ptr<const DeviceKernel>>> kernels_;  // by task and schedule
  DeviceMemory arena_;
  std::map<int, DeviceMemory> buffers_;           // outside the arena, and made when first used
  std::map<std::string, DeviceMemory> prepared_;  // by task and constant operands
  std::vector<std::vector<DeviceCall>> calls_;    // by call and schedule
  double slow_run_seconds_ = 0;
};

}  // namespace hone
