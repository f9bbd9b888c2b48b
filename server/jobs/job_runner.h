#pragma once

#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <string>

#include "server/jobs/job_store.h"
#include "server/jobs/model_sandbox.h"
#include "server/leases/device_registry.h"
#include "store/cache.h"
#include "tuner/claims.h"

namespace hone {

// Takes jobs from their files to their libraries: a thread for each job, and one more for each of
// its classes, which runs the tuning loop. Thread-safe. Its collaborators must outlive it.
class JobRunner {
 public:
  JobRunner(JobStore& jobs, FileStore& files, DeviceRegistry& devices, ModelSandbox& sandbox,
            Cache& cache)
      : jobs_(jobs), files_(files), devices_(devices), sandbox_(sandbox), cache_(cache) {}
  JobRunner(const JobRunner&) = delete;
  JobRunner& operator=(const JobRunner&) = delete;
  ~JobRunner() { Stop(); }

  // Starts every unfinished job that is not running yet.
  void StartJobs();
  // Waits for all threads. Their jobs stay unfinished, for the next server.
  void Stop();

 private:
  class ClassRun;

  absl::Status RunJob(const v1::Job& job);
  // The job, once it has classes.
  absl::StatusOr<v1::Job> AwaitClasses(const std::string& id);
  // Whether the server is stopping, or the job has ended.
  bool IsOver(const std::string& id);

  JobStore& jobs_;
  FileStore& files_;
  DeviceRegistry& devices_;
  ModelSandbox& sandbox_;
  Cache& cache_;
  Claims claims_;
  std::atomic<int> searches_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::map<std::string, std::future<void>> running_;  // by job; guarded by mutex_
};

}  // namespace hone
