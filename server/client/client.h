#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/rpc/endpoint.h"
#include "hone/v1/fleet.pb.h"

namespace hone {

// The calls of fleet.proto. Once it has reached the server, it rides out a restart: calls are tried
// again for ten minutes. Thread-safe.
class FleetClient {
 public:
  // `on_outage` is told when such a wait begins.
  FleetClient(Endpoint endpoint, std::function<void()> on_outage);
  FleetClient(FleetClient&&) noexcept;
  ~FleetClient();

  // Fills in the spec's model and side files, which are the model's and `extra_files`. Only what
  // the server lacks is sent.
  absl::StatusOr<v1::Job> Submit(v1::JobSpec spec, const std::filesystem::path& model,
                                 const std::map<std::string, Bytes>& extra_files = {});
  absl::StatusOr<v1::Job> Get(const std::string& id);
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request);
  // Gives the finished job.
  absl::StatusOr<v1::Job> Watch(const std::string& id,
                                const std::function<void(const v1::Job&)>& changed);
  absl::StatusOr<v1::Job> Cancel(const std::string& id, bool keep_best);
  absl::Status Delete(const std::string& id);
  // Writes the library and its header, checked against their hashes, each whole or not at all.
  absl::Status Download(const v1::Job& job, const v1::Job::Run& run,
                        const std::filesystem::path& output);
  absl::StatusOr<v1::ListDevicesResponse> Devices();

  // Unlike the other calls, this is not retried, since the caller would get records twice.
  absl::Status Export(bool best_only,
                      const std::function<absl::Status(const v1::TrialRecord&)>& sink);
  absl::StatusOr<v1::ImportTrialsResponse> Import(std::span<const v1::TrialRecord> records);
  absl::StatusOr<v1::CacheStats> Stats();
  absl::StatusOr<v1::PruneResult> Prune(const v1::PruneRule& rule);

 private:
  class Calls;
  std::unique_ptr<Calls> calls_;
};

}  // namespace hone
