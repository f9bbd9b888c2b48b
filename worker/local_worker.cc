#include "worker/local_worker.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "worker/trial_child.h"

namespace hone {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(50);

// Room for the data, and for each kernel to pack a copy of it.
int64_t MemoryAllowance(const v1::MeasureRequest& request) {
  int64_t bytes = 0;
  if (request.has_plan()) {
    for (const auto& buffer : request.plan().plan().buffers()) bytes += buffer.bytes();
    return 4 * bytes;
  }
  const absl::StatusOr<Subgraph> subgraph = ParseSubgraph(request.batch().subgraph());
  if (!subgraph.ok()) return 0;
  for (const Tensor& tensor : Specialize(*subgraph).tensors) bytes += tensor.bytes();
  return (4 + request.batch().candidates_size()) * bytes;
}

v1::Trial Failure(v1::Trial::Outcome outcome, const std::string& message) {
  v1::Trial trial;
  trial.set_outcome(outcome);
  trial.set_message(message);
  return trial;
}

v1::Trial CauseOfDeath(int status) {
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoMemoryStatus) {
    return Failure(v1::Trial::OUTCOME_OUT_OF_MEMORY, "it could not get memory");
  }
  if (WIFEXITED(status)) {
    return Failure(v1::Trial::OUTCOME_CRASHED, absl::StrCat("exit status ", WEXITSTATUS(status)));
  }
  if (WTERMSIG(status) == SIGALRM) {
    return Failure(v1::Trial::OUTCOME_TIMED_OUT, "it passed the time limit");
  }
  return Failure(v1::Trial::OUTCOME_CRASHED, strsignal(WTERMSIG(status)));
}

}  // namespace

struct LocalWorker::Attempt {
  std::optional<v1::MeasureResult> result;
  v1::Trial failure;          // why there is none; it names no schedule
  bool does_not_fit = false;  // in the cgroup
};

absl::StatusOr<LocalWorker> LocalWorker::Create(LocalWorkerOptions options) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device,
                        options.open(options.device.device_class(), options.gpu));
  LocalWorker worker(std::move(options));
  const Stopwatch watch;
  CoreLock lock;
  // The first batch repeats any warning.
  lock.Acquire(worker.options_.roofline_patience, worker.options_.on_wait);
  worker.first_wait_ = absl::Seconds(watch.Seconds());
  *worker.options_.device.mutable_roofline() = device->MeasureRoofline();
  return worker;
}

absl::Status LocalWorker::StartChild() {
  HONE_ASSIGN_OR_RETURN(child_, ChildProcess::Start(TrialChildCommand(options_)));
  if (ReceiveMessage(child_->socket())) return absl::OkStatus();
  const v1::Trial cause = CauseOfDeath(std::exchange(child_, nullptr)->Kill());
  return absl::InternalError("the process that runs trials did not start: " + cause.message());
}

absl::StatusOr<LocalWorker::Attempt> LocalWorker::Try(const v1::MeasureRequest& request,
                                                      const std::function<bool()>& cancelled) {
  // The socket of an idle child is readable only if the child has died.
  if (child_ == nullptr || child_->WaitForMessage(absl::ZeroDuration())) {
    HONE_RETURN_IF_ERROR(StartChild());
  }
  std::unique_ptr<ChildProcess> child = std::move(child_);  // Any early return kills it.
  const int64_t memory_limit = options_.memory_limit_bytes + MemoryAllowance(request);
  SendMessage(child->socket(), request.SerializeAsString());
  v1::MeasureResult result;
  while (result.work_case() == v1::MeasureResult::WORK_NOT_SET) {
    if (cancelled && cancelled()) return absl::CancelledError("the measurement was cancelled");
    const absl::Duration memory_lasts = cgroup_.TimeLeft();
    if (memory_lasts == absl::ZeroDuration()) {
      return Attempt{
          .failure = Failure(v1::Trial::OUTCOME_OUT_OF_MEMORY,
                             "it would pass the memory limit of its container or cgroup"),
          .does_not_fit = true};
    }
    if (child->ResidentBytes() > memory_limit) {
      return Attempt{.failure =
                         Failure(v1::Trial::OUTCOME_OUT_OF_MEMORY, "it passed the memory limit")};
    }
    if (!child->WaitForMessage(std::min(kPollInterval, memory_lasts))) continue;
    const std::optional<std::string> answer = ReceiveMessage(child->socket());
    if (!answer || !result.ParseFromString(*answer)) {
      return Attempt{.failure = CauseOfDeath(child->Kill())};
    }
    const bool is_waiting = result.work_case() == v1::MeasureResult::WORK_NOT_SET;
    if (is_waiting && options_.on_wait) options_.on_wait(result.warning());
  }
  // Wrong code may have written anywhere.
  const bool suspect = std::ranges::any_of(result.batch().trials(), [](const v1::Trial& trial) {
    return trial.outcome() == v1::Trial::OUTCOME_WRONG;
  });
  if (!suspect) child_ = std::move(child);
  return Attempt{.result = std::move(result)};
}

absl::StatusOr<v1::MeasureResult> LocalWorker::MeasureOneByOne(
    const v1::BatchRequest& batch, const std::function<bool()>& cancelled) {
  v1::MeasureRequest request;
  v1::BatchRequest& single = *request.mutable_batch() = batch;
  single.clear_candidates();
  HONE_ASSIGN_OR_RETURN(const Attempt alone, Try(request, cancelled));
  v1::MeasureResult result;
  result.set_does_not_fit(alone.does_not_fit);
  v1::BatchResult& merged = *result.mutable_batch();
  v1::Trial& baseline = *merged.mutable_baseline();
  baseline = alone.result ? alone.result->batch().baseline() : alone.failure;
  baseline.set_schedule(batch.baseline());
  if (baseline.outcome() != v1::Trial::OUTCOME_OK) return result;

  single.add_candidates();
  for (const std::string& candidate : batch.candidates()) {
    single.set_candidates(0, candidate);
    HONE_ASSIGN_OR_RETURN(const Attempt pair, Try(request, cancelled));
    if (!pair.result) {
      (*merged.add_trials() = pair.failure).set_schedule(candidate);
      continue;
    }
    const v1::BatchResult& timed = pair.result->batch();
    if (timed.trials().empty()) return *pair.result;  // The baseline failed after all.
    v1::Trial& trial = *merged.add_trials() = timed.trials(0);
    trial.set_seconds(baseline.seconds() * (trial.seconds() / timed.baseline().seconds()));
  }
  return result;
}

absl::StatusOr<v1::MeasureResult> LocalWorker::Measure(const v1::MeasureRequest& request,
                                                       const std::function<bool()>& cancelled) {
  if (!request.has_batch() && !request.has_plan()) {
    return absl::InvalidArgumentError("the request holds no work that this worker knows");
  }
  const Stopwatch watch;
  HONE_ASSIGN_OR_RETURN(Attempt attempt, Try(request, cancelled));
  v1::MeasureResult result = attempt.result.value_or(v1::MeasureResult());
  if (!attempt.result) {
    if (request.has_plan()) {
      result.mutable_plan()->set_failure(attempt.failure.message());
    } else {
      // The child died, and only running them singly shows which candidate killed it.
      HONE_ASSIGN_OR_RETURN(result, MeasureOneByOne(request.batch(), cancelled));
    }
    result.set_device_seconds(watch.Seconds());
  }
  result.set_id(request.id());
  return result;
}

}  // namespace hone
