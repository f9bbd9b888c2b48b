#pragma once

#include "compiler/backends.h"
#include "compiler/cpu/emit/compile_kernel.h"
#include "compiler/model.h"
#include "hone/v1/trial.pb.h"
#include "tests/compiler/support/network.h"

namespace hone {

inline v1::Device TestDevice(int threads = 1) {
  v1::Device device;
  device.set_codegen_version(CodegenVersion());
  v1::DeviceClass& kind = *device.mutable_device_class();
  kind.set_name("test_" + std::to_string(threads) + "t");
  kind.set_target("x86-64-v3");
  kind.set_l1_bytes(32 << 10);
  kind.set_l2_bytes(512 << 10);
  kind.set_l3_bytes(16 << 20);
  kind.set_threads(threads);
  return device;
}

inline const Backend& TestBackend() {
  static const Backend* const backend = BackendFor(TestDevice().device_class()).value().release();
  return *backend;
}

// One task for each number of rows.
inline v1::Plan MatMulPlan(const std::vector<int64_t>& rows) {
  Network net(1);
  std::vector<TensorId> outputs;
  outputs.reserve(rows.size());
  for (const int64_t count : rows) {
    const TensorId input = net.Input({count, 128});
    outputs.push_back(net.MatMul(input, net.Weight({128, 96})));
  }
  return PlanModel(net.Finish(outputs)).value().plan;
}

// A time of 0 makes it a crash.
inline v1::Trial MakeTrial(const std::string& schedule, double seconds) {
  v1::Trial trial;
  trial.set_schedule(schedule);
  trial.set_outcome(seconds > 0 ? v1::Trial::OUTCOME_OK : v1::Trial::OUTCOME_CRASHED);
  trial.set_seconds(seconds);
  return trial;
}

}  // namespace hone
