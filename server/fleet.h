#pragma once

#include <memory>

#include "server/jobs/job_runner.h"
#include "server/server.h"

namespace hone {

// All that a server holds, and the actions that span its parts. No network. Thread-safe.
class Fleet {
 public:
  // Opens the files and starts the unfinished jobs. The options must outlive it.
  static absl::StatusOr<std::unique_ptr<Fleet>> Open(const ServerOptions& options);

  // As in fleet.proto.
  absl::StatusOr<v1::Job> Submit(v1::SubmitJobRequest request);
  absl::StatusOr<v1::Job> Cancel(const v1::CancelJobRequest& request);
  absl::Status Delete(const std::string& id);
  absl::StatusOr<Bytes> Result(const v1::DownloadResultRequest& request);

  // Gives up silent workers. Call it several times a second.
  void Tick();
  // Removes old jobs and unused files. Call it now and then.
  void Tidy();
  void StopJobs() { runner_.Stop(); }

  const ServerOptions& options() const { return options_; }
  Cache& cache() { return cache_; }
  FileStore& files() { return *files_; }
  JobStore& jobs() { return jobs_; }
  DeviceRegistry& devices() { return devices_; }

 private:
  Fleet(const ServerOptions& options, Cache cache, std::unique_ptr<FileStore> files);
  absl::Status Sweep(const std::set<std::string>& released);

  const ServerOptions& options_;
  Cache cache_;
  std::unique_ptr<FileStore> files_;
  JobStore jobs_;
  DeviceRegistry devices_;
  ModelSandbox sandbox_;
  JobRunner runner_;
};

}  // namespace hone
