#include "worker/trial_runner.h"

#include <malloc.h>

#include "base/stopwatch.h"
#include "worker/plan_runner.h"

namespace hone {

v1::MeasureResult TrialRunner::Measure(const v1::MeasureRequest& request) {
  v1::MeasureResult result;
  result.set_id(request.id());
  const Stopwatch watch;
  if (request.has_plan()) {
    // A whole model needs the memory that the batches kept.
    batches_.Forget();
    malloc_trim(0);
    absl::StatusOr<v1::PlanResult> timed = RunPlan(request.plan(), device_, watchdog_);
    if (timed.ok()) {
      *result.mutable_plan() = *std::move(timed);
    } else {
      result.mutable_plan()->set_failure(std::string(timed.status().message()));
    }
  } else if (absl::StatusOr<v1::BatchResult> batch = batches_.Run(request.batch()); batch.ok()) {
    *result.mutable_batch() = *std::move(batch);
  } else {
    v1::Trial& baseline = *result.mutable_batch()->mutable_baseline();
    baseline.set_schedule(request.batch().baseline());
    baseline.set_outcome(v1::Trial::OUTCOME_REJECTED);
    baseline.set_message(std::string(batch.status().message()));
  }
  watchdog_.Stop();
  result.set_device_seconds(watch.Seconds());
  return result;
}

}  // namespace hone
