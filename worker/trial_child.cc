#include "worker/trial_child.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/stopwatch.h"
#include "compiler/cpu/targets.h"
#include "worker/batch_runner.h"
#include "worker/core_lock.h"
#include "worker/plan_runner.h"

namespace hone {
namespace {

constexpr char kArgument[] = "--serve-trials";

absl::StatusOr<CompiledKernel> CompileTrial(const Subgraph& subgraph, const Schedule& schedule,
                                            const Target& target) {
  return CompileKernel(subgraph, schedule, target, "trial");
}

v1::MeasureResult Answer(const v1::MeasureRequest& request, TestBench& bench, BatchRunner& batches,
                         CoreLock& lock) {
  v1::MeasureResult result;
  result.set_warning(lock.Acquire(kLongestTurn, [](const std::string& note) {
    v1::MeasureResult waiting;
    waiting.set_warning(note);
    SendMessage(kParentSocket, waiting.SerializeAsString());
  }));
  const Stopwatch watch;
  if (request.has_plan()) {
    batches.Forget();
    malloc_trim(0);
    absl::StatusOr<v1::PlanResult> timed = RunPlan(request.plan(), bench);
    if (timed.ok()) {
      *result.mutable_plan() = *std::move(timed);
    } else {
      result.mutable_plan()->set_failure(std::string(timed.status().message()));
    }
  } else if (absl::StatusOr<v1::BatchResult> batch = batches.Run(request.batch()); batch.ok()) {
    *result.mutable_batch() = *std::move(batch);
  } else {
    v1::Trial& baseline = *result.mutable_batch()->mutable_baseline();
    baseline.set_schedule(request.batch().baseline());
    baseline.set_outcome(v1::Trial::OUTCOME_REJECTED);
    baseline.set_message(std::string(batch.status().message()));
  }
  TestBench::StopWatchdog();
  result.set_device_seconds(watch.Seconds());
  lock.Release();
  return result;
}

void Serve(TestBench& bench) {
  BatchRunner batches(bench);
  CoreLock lock;
  if (!SendMessage(kParentSocket, "ready")) return;
  while (const std::optional<std::string> message = ReceiveMessage(kParentSocket)) {
    v1::MeasureRequest request;
    HONE_CHECK(request.ParseFromString(*message));
    const v1::MeasureResult result = Answer(request, bench, batches, lock);
    if (!SendMessage(kParentSocket, result.SerializeAsString())) return;
  }
}

}  // namespace

std::vector<std::string> TrialChildCommand(const LocalWorkerOptions& options) {
  const Target& target = options.target;
  return {options.program,
          kArgument,
          target.name,
          absl::StrCat(target.l1_bytes),
          absl::StrCat(target.l2_bytes),
          absl::StrCat(target.l3_bytes),
          absl::StrCat(options.threads),
          absl::StrCat(absl::ToDoubleSeconds(options.time_limit))};
}

std::optional<int> ServeTrials(int argc, char** argv, KernelCompiler compiler) {
  if (argc != 8 || std::string_view(argv[1]) != kArgument) return std::nullopt;
  absl::StatusOr<Target> target = ResolveTarget(argv[2]);
  int threads = 0;
  double time_limit = 0;
  if (!target.ok() || !absl::SimpleAtoi(argv[3], &target->l1_bytes) ||
      !absl::SimpleAtoi(argv[4], &target->l2_bytes) ||
      !absl::SimpleAtoi(argv[5], &target->l3_bytes) || !absl::SimpleAtoi(argv[6], &threads) ||
      !absl::SimpleAtod(argv[7], &time_limit)) {
    return 2;
  }

  // A crash here is routine, and if memory runs out this process should be the one to go.
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  prctl(PR_SET_NAME, "hone-trials");
  std::set_new_handler([] { _exit(kNoMemoryStatus); });
  try {
    TestBench bench(*std::move(target), threads, time_limit,
                    compiler ? std::move(compiler) : CompileTrial);
    Serve(bench);
  } catch (const std::bad_alloc&) {
    return kNoMemoryStatus;
  }
  return 0;
}

}  // namespace hone
