#include "tuner/final_timing.h"

#include <algorithm>
#include <cmath>

#include "base/sha256.h"
#include "base/status_macros.h"
#include "compiler/plan/names.h"

namespace hone {
namespace {

// How far behind the best, alone, a schedule may be and still win inside the model.
constexpr double kRunnerUpMargin = 1.08;
constexpr double kDefaultMargin = 1.15;

std::vector<std::string> FinalistsOf(const Task& task) {
  const std::string& default_schedule = task.seeds.front().text;
  // A default may have been chosen for the whole model's sake, so a new search reopens the choice.
  const bool reopened = task.state.chosen == default_schedule && task.report.trials() > 0;
  if (!task.state.chosen.empty() && !reopened) return {task.state.chosen};
  const v1::Trial* best = task.state.Fastest();
  if (best == nullptr) return {default_schedule};

  std::vector<std::string> finalists = {best->schedule()};
  // Of another structure: it uses memory differently, so it may win inside the model.
  const v1::Trial* runner_up = nullptr;
  for (const v1::Trial& trial : task.state.trials) {
    const double limit = runner_up ? runner_up->seconds() : kRunnerUpMargin * best->seconds();
    if (IsOk(trial) && trial.seconds() < limit && trial.schedule() != default_schedule &&
        task.StructureOf(trial) != task.StructureOf(*best)) {
      runner_up = &trial;
    }
  }
  if (task.OwesRematch()) runner_up = task.state.FindTimed(task.confirmed);
  if (runner_up != nullptr) finalists.push_back(runner_up->schedule());
  const v1::Trial* of_default = task.state.FindTimed(default_schedule);
  if (of_default != nullptr && of_default != best && of_default != runner_up &&
      of_default->seconds() < kDefaultMargin * best->seconds()) {
    finalists.push_back(default_schedule);
  }
  return finalists;
}

std::string NameOf(const v1::Plan& plan, const std::vector<std::string>& schedules,
                   const v1::Device& device) {
  Sha256 hash;
  hash.Update(plan.SerializeAsString());
  for (const std::string& schedule : schedules) hash.Update(schedule + "\n");
  // Caches hold this prefix.
  return "verdict/" + device.codegen_version() + "/" + device.device_class().name() + "/" +
         hash.HexDigest();
}

bool IsTime(double seconds) { return std::isfinite(seconds) && seconds > 0; }

}  // namespace

v1::PlanRequest FinalRequest(const v1::Plan& plan, const Tasks& tasks) {
  v1::PlanRequest request;
  *request.mutable_plan() = WithoutNames(plan);
  for (int i = 0; i < plan.tasks_size(); ++i) {
    const std::vector<std::string> finalists = FinalistsOf(*tasks[i]);
    request.add_finalists()->mutable_schedules()->Assign(finalists.begin(), finalists.end());
    const std::string& default_schedule = tasks[i]->seeds.front().text;
    const v1::Trial* trial = tasks[i]->state.Find(default_schedule);
    const bool failed = trial != nullptr && !IsOk(*trial);
    request.mutable_plan()->mutable_tasks(i)->set_schedule(failed ? finalists.front()
                                                                  : default_schedule);
  }
  return request;
}

absl::StatusOr<std::optional<v1::PlanResult>> FindFinalTiming(const v1::PlanRequest& request,
                                                              const v1::Device& device,
                                                              Cache& cache) {
  std::vector<std::string> schedules;
  for (const auto& finalists : request.finalists()) {
    if (finalists.schedules_size() != 1) return std::nullopt;
    schedules.push_back(finalists.schedules(0));
  }
  HONE_ASSIGN_OR_RETURN(const std::optional<std::string> stored,
                        cache.GetDerived(NameOf(request.plan(), schedules, device)));
  v1::PlanResult result;
  if (!stored || !result.ParseFromString(*stored) || !Answers(result, request)) return std::nullopt;
  return result;
}

bool Answers(const v1::PlanResult& result, const v1::PlanRequest& request) {
  if (result.tasks_size() != request.finalists_size()) return false;
  for (int i = 0; i < result.tasks_size(); ++i) {
    const v1::PlanResult::Task& task = result.tasks(i);
    if (std::ranges::count(request.finalists(i).schedules(), task.schedule()) == 0 ||
        !IsTime(task.default_seconds()) || !IsTime(task.tuned_seconds())) {
      return false;
    }
  }
  return IsTime(result.default_seconds()) && IsTime(result.tuned_seconds());
}

void RevertToDefaults(const v1::PlanRequest& request, v1::PlanResult& result) {
  result.set_tuned_seconds(result.default_seconds());
  for (int i = 0; i < result.tasks_size(); ++i) {
    v1::PlanResult::Task& task = *result.mutable_tasks(i);
    task.set_schedule(request.plan().tasks(i).schedule());
    task.set_tuned_seconds(task.default_seconds());
  }
}

absl::Status StoreFinalTiming(const v1::PlanRequest& request, const v1::PlanResult& result,
                              const Tasks& tasks, bool searched, const v1::Device& device,
                              Cache& cache) {
  std::vector<std::string> schedules;
  for (int i = 0; i < result.tasks_size(); ++i) {
    const Task& task = *tasks[i];
    const std::string& schedule = schedules.emplace_back(result.tasks(i).schedule());
    if (task.state.trials.empty() && !searched) continue;
    if (task.state.Find(schedule) == nullptr) {
      // A default that the budget did not reach, or a pruned cache lacks, has now been timed.
      v1::BatchResult batch;
      batch.mutable_baseline()->set_schedule(schedule);
      batch.mutable_baseline()->set_outcome(v1::Trial::OUTCOME_OK);
      batch.mutable_baseline()->set_seconds(result.tasks(i).tuned_seconds());
      HONE_RETURN_IF_ERROR(cache.Record(task.key, batch));
    }
    if (task.state.ended && task.state.chosen == schedule) continue;
    HONE_RETURN_IF_ERROR(cache.End(task.key, schedule));
  }
  return cache.PutDerived(NameOf(request.plan(), schedules, device), result.SerializeAsString());
}

}  // namespace hone
