#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/rpc/endpoint.h"
#include "hone/v1/trial.pb.h"

namespace hone {

struct RemoteWorkerOptions {
  Endpoint server;
  std::string name;
  v1::Device device;
  // As LocalWorker::Measure.
  std::function<absl::StatusOr<v1::MeasureResult>(const v1::MeasureRequest&,
                                                  const std::function<bool()>& cancelled)>
      measure;
  // Once it is true, the lease in hand is the last. Called from two threads.
  std::function<bool()> draining;
  absl::Duration max_idle = absl::InfiniteDuration();  // without a lease, after which it drains
};

// Works for a server until it has drained. Waits for a server that is away, however long. Fails if
// the server turns it down: for its token, say, or its version.
absl::Status ServeLeases(const RemoteWorkerOptions& options);

}  // namespace hone
