#pragma once

#include <algorithm>
#include <functional>

#include "base/status_macros.h"
#include "compiler/ir/interpreter.h"
#include "worker/device.h"

namespace hone {

// A device with no CPU back end behind it. The interpreter computes its outputs, and its clock is a
// function of the schedule. Its memory is Bytes behind a handle, so no caller can take an address.
class FakeDevice : public Device {
 public:
  // The seconds of one call, or why the schedule does not compile.
  using Price = std::function<absl::StatusOr<double>(const Subgraph&, const std::string& schedule)>;

  explicit FakeDevice(Price price) : price_(std::move(price)) {}

  DeviceMemory Allocate(int64_t bytes, const Bytes& contents) override {
    return {std::make_shared<Bytes>(contents), 0, bytes};
  }

  absl::StatusOr<std::shared_ptr<const DeviceKernel>> Load(const Subgraph& subgraph,
                                                           const std::string& schedule) override {
    auto kernel = std::make_shared<Kernel>();
    HONE_ASSIGN_OR_RETURN(kernel->seconds, price_(subgraph, schedule));
    kernel->subgraph = Specialize(subgraph);
    kernel->reads_operand.assign(subgraph.operand_count(), true);
    kernel->computes = schedule != kLazy;
    return kernel;
  }

  absl::StatusOr<DeviceMemory> Prepare(const Subgraph& /*prepared*/,
                                       std::span<const Bytes> /*operands*/) override {
    return absl::InternalError("its kernels pack nothing");
  }

  absl::StatusOr<Output> Run(const DeviceCall& call) override {
    const Kernel& kernel = KernelOf(call);
    Bytes result = Bytes::Allocate(call.result.bytes);
    std::fill_n(result.mutable_data(), result.size(), kPoison);
    if (kernel.computes) {
      Interpreter interpreter(kernel.subgraph.tensors);
      for (TensorId id = 0; id < call.inputs.size(); ++id) {
        interpreter.Bind(id, *static_cast<const Bytes*>(call.inputs[id].block.get()));
      }
      const auto last = static_cast<TensorId>(kernel.subgraph.tensors.size() - 1);
      HONE_ASSIGN_OR_RETURN(result, interpreter.Evaluate(last));
    }
    return Output{result, kernel.seconds};
  }

  Timing Time(std::span<const DeviceCall> calls, int64_t /*model_weight_bytes*/) override {
    Timing timing;
    for (const DeviceCall& call : calls) timing.seconds.push_back(KernelOf(call).seconds);
    return timing;
  }

  v1::Roofline MeasureRoofline() override { return {}; }

  // A schedule that writes no output.
  static constexpr char kLazy[] = "lazy";

 private:
  struct Kernel : DeviceKernel {
    Subgraph subgraph;
    double seconds = 0;
    bool computes = true;
  };

  static const Kernel& KernelOf(const DeviceCall& call) {
    return static_cast<const Kernel&>(*call.kernel);
  }

  Price price_;
};

}  // namespace hone
