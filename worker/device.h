#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/ir/subgraph.h"
#include "hone/v1/trial.pb.h"

namespace hone {

// Part of an allocation, which it keeps alive. Only its device knows what `block` points at.
struct DeviceMemory {
  std::shared_ptr<void> block;
  int64_t offset = 0;
  int64_t bytes = 0;

  DeviceMemory Slice(int64_t start, int64_t size) const { return {block, offset + start, size}; }
};

// One schedule of one subgraph, ready to run at the subgraph's point. A device's subclass holds the
// code.
struct DeviceKernel {
  virtual ~DeviceKernel() = default;

  std::vector<bool> reads_operand;
  std::vector<Subgraph> prepared;  // each computes a packed constant from the operands
};

struct DeviceCall {
  std::shared_ptr<const DeviceKernel> kernel;
  // The operands, which may be empty where they are not read, and then the prepared constants.
  std::vector<DeviceMemory> inputs;
  DeviceMemory result;
};

// In every byte of a float, a NaN that no arithmetic produces. It shows what a kernel left
// unwritten.
inline constexpr char kPoison = '\xff';

// What trials run on. Synthetic inputs may hold an index out of range, so a device ignores the
// faults that kernels report. It throws std::bad_alloc when memory runs out, and it may crash or
// hang, since a worker uses it in a child process.
class Device {
 public:
  struct Output {
    Bytes result;  // valid until the device runs again
    double seconds = 0;
  };
  struct Timing {
    double total() const { return std::reduce(seconds.begin(), seconds.end()); }

    std::vector<double> seconds;  // by call, and positive
    bool disturbed = false;       // something else used the device meanwhile
  };

  virtual ~Device() = default;

  // Memory that holds `contents`, which are that many bytes, or zeros if they are empty.
  virtual DeviceMemory Allocate(int64_t bytes, const Bytes& contents) = 0;

  // The subgraph with any rounding that this device adds to it, for the check of its output.
  virtual Subgraph AsComputed(Subgraph subgraph) const { return subgraph; }

  // Compiles and loads a schedule. Up to load_threads() threads call it at once.
  virtual absl::StatusOr<std::shared_ptr<const DeviceKernel>> Load(const Subgraph& subgraph,
                                                                   const std::string& schedule) = 0;
  virtual int load_threads() const { return 1; }

  // Computes one of a kernel's `prepared` constants.
  virtual absl::StatusOr<DeviceMemory> Prepare(const Subgraph& prepared,
                                               std::span<const Bytes> operands) = 0;

  // Makes a call whose output is to be checked. Its result is a whole allocation of zeros, which
  // this first fills with kPoison. An error if the kernel wrote outside its buffers.
  virtual absl::StatusOr<Output> Run(const DeviceCall& call) = 0;

  // Makes the calls in order. If they are only part of a model, `model_weight_bytes` is the size of
  // all its weights, and theirs should be as slow to reach as in a run of the model; otherwise 0.
  virtual Timing Time(std::span<const DeviceCall> calls, int64_t model_weight_bytes) = 0;

  virtual v1::Roofline MeasureRoofline() = 0;
};

// InvalidArgument if this machine has no device that can run the class's code. `gpu` says which of
// several.
using DeviceOpener =
    std::function<absl::StatusOr<std::unique_ptr<Device>>(const v1::DeviceClass&, int gpu)>;

}  // namespace hone
