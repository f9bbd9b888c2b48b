#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <semaphore>

#include "absl/status/statusor.h"
#include "hone/v1/model_task.pb.h"
#include "server/jobs/file_store.h"

namespace hone {

// Call it first in main. In the sandbox's child it does the task, and gives the exit status.
std::optional<int> ServeModelTask(int argc, char** argv);

// Opens uploaded models, each time in a new child process, so that a crash or a hunger for memory
// fails one job and not the server. Thread-safe. Both calls are Cancelled soon after `cancelled`.
class ModelSandbox {
 public:
  using Cancelled = std::function<bool()>;

  ModelSandbox(FileStore& files, int64_t max_memory_bytes);

  absl::StatusOr<v1::Plan> Plan(const v1::JobSpec& spec, const Cancelled& cancelled);
  absl::Status Build(const v1::JobSpec& spec, v1::ModelTask::Build build,
                     const Cancelled& cancelled);

 private:
  absl::StatusOr<v1::ModelTaskResult> Run(v1::ModelTask task, const Cancelled& cancelled);

  FileStore& files_;
  const int64_t max_memory_bytes_;
  std::counting_semaphore<> free_slots_;
  std::atomic<int64_t> resident_bytes_ = 0;  // of all children
};

}  // namespace hone
