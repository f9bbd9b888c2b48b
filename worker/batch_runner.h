#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/trial.pb.h"
#include "worker/device.h"
#include "worker/watchdog.h"

namespace hone {

// Compiles, checks and times batches.
class BatchRunner {
 public:
  BatchRunner(Device& device, Watchdog watchdog) : device_(device), watchdog_(watchdog) {}

  absl::StatusOr<v1::BatchResult> Run(const v1::BatchRequest& request);

  // Frees what it keeps between batches.
  void Forget() { fixtures_.clear(); }

 private:
  struct Entry;

  // What the batches of one subgraph share.
  struct Fixture {
    int64_t bytes() const;

    std::string text;
    Subgraph ranged;    // as it was sent
    Subgraph subgraph;  // at its point
    std::vector<Bytes> operands;
    std::vector<DeviceMemory> device_operands;
    std::optional<Bytes> expected;                 // the first baseline's output, once spot-checked
    std::map<std::string, DeviceMemory> prepared;  // by canonical text
    // By schedule: the last batch's baseline and best, which the next is likely to have too.
    std::map<std::string, std::shared_ptr<const DeviceKernel>> kernels;
  };

  absl::StatusOr<Fixture*> FixtureFor(const v1::BatchRequest& request);
  void CompileAll(Fixture& fixture, std::vector<Entry>& entries);
  absl::Status Bind(Fixture& fixture, Entry& entry);
  absl::Status Check(Fixture& fixture, Entry& entry);
  void TimeAll(Fixture& fixture, std::vector<Entry>& entries, int64_t model_weight_bytes);

  Device& device_;
  Watchdog watchdog_;
  std::list<Fixture> fixtures_;  // the most recently used first
};

}  // namespace hone
