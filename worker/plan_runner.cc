#include "worker/plan_runner.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "compiler/plan/timing_plan.h"
#include "worker/loaded_plan.h"

namespace hone {
namespace {

constexpr int kMostRuns = 200;
using Samples = std::vector<double>;

// The first, unless another is faster by two standard errors and a margin that grows with
// fewer samples.
int Winner(const std::vector<Samples>& finalists) {
  int winner = 0;
  for (int other = 1; other < finalists.size(); ++other) {
    const Samples& best = finalists[winner];
    const Samples& candidate = finalists[other];
    const auto fewest = static_cast<double>(std::min(best.size(), candidate.size()));
    if (fewest < 3) continue;
    const double margin =
        2 * std::sqrt(std::pow(ErrorOfMedian(best), 2) + std::pow(ErrorOfMedian(candidate), 2)) +
        (0.005 + 0.25 / (fewest * fewest)) * Median(best);
    if (Median(candidate) + margin < Median(best)) winner = other;
  }
  return winner;
}

// By task. A task's calls take turns with its finalists, so that drift hits them all alike.
std::vector<int> PickWinners(const v1::PlanRequest& request, const v1::Plan& plan,
                             LoadedPlan& loaded, double seconds) {
  std::vector<std::vector<Samples>> samples;
  bool contested = false;
  for (const auto& finalists : request.finalists()) {
    samples.emplace_back(finalists.schedules_size());
    contested |= finalists.schedules_size() > 1;
  }
  std::vector<int> choices(plan.calls_size());
  const Stopwatch watch;
  for (int run = 0; contested && run < kMostRuns && watch.Seconds() < seconds; ++run) {
    std::vector<size_t> turn(plan.tasks_size(), run);
    for (int i = 0; i < plan.calls_size(); ++i) {
      const int task = plan.calls(i).task();
      choices[i] = static_cast<int>(turn[task]++ % samples[task].size());
    }
    const Samples call_seconds = loaded.Run(choices).seconds;
    for (int i = 0; i < plan.calls_size(); ++i) {
      samples[plan.calls(i).task()][choices[i]].push_back(call_seconds[i]);
    }
  }
  std::vector<int> winners(samples.size());
  std::ranges::transform(samples, winners.begin(), Winner);
  return winners;
}

// Runs of the model with one schedule for each task.
class Series {
 public:
  Series(const v1::Plan& plan, const std::vector<int>& choice_by_task)
      : plan_(plan), by_task_(plan.tasks_size()) {
    for (const auto& call : plan.calls()) choices_.push_back(choice_by_task[call.task()]);
  }

  // Returns the mean time of a request, by the calls' shares.
  double Run(LoadedPlan& loaded) {
    const Device::Timing timing = loaded.Run(choices_);
    const Samples& call_seconds = timing.seconds;
    disturbed_ += timing.disturbed ? 1 : 0;
    double seconds = 0;
    for (int i = 0; i < plan_.calls_size(); ++i) {
      by_task_[plan_.calls(i).task()].push_back(call_seconds[i]);
      seconds += ShareOf(plan_.calls(i)) * call_seconds[i];
    }
    run_seconds_ = timing.total();
    return totals_.emplace_back(seconds);
  }

  double run_seconds() const { return run_seconds_; }
  double Seconds() const { return Median(totals_); }
  double Seconds(int task) const { return by_task_[task].empty() ? 0 : Median(by_task_[task]); }
  bool Noisy() const { return disturbed_ > totals_.size() / 3; }

 private:
  const v1::Plan& plan_;
  std::vector<int> choices_;
  Samples totals_;
  std::vector<Samples> by_task_;
  size_t disturbed_ = 0;
  double run_seconds_ = 0;  // of the last
};

// The winners' time over the defaults'. Each winner has proved its gain, so a loss within the noise
// of a few whole runs counts as a tie.
double Verdict(const Samples& ratios) {
  const double ratio = Median(ratios);
  const bool may_be_noise = std::ranges::min(ratios) <= 1 && ratio - 2 * ErrorOfMedian(ratios) < 1;
  return may_be_noise ? std::min(ratio, 1.0) : ratio;
}

// On a busy machine hardly any whole run goes undisturbed, but most single calls do.
void UseSumsOfTasks(const v1::Plan& plan, v1::PlanResult& result) {
  double baseline = 0;
  double tuned = 0;
  for (const v1::Plan::Call& call : plan.calls()) {
    baseline += ShareOf(call) * result.tasks(call.task()).default_seconds();
    tuned += ShareOf(call) * result.tasks(call.task()).tuned_seconds();
  }
  result.set_default_seconds(baseline);
  result.set_tuned_seconds(tuned);
}

}  // namespace

absl::StatusOr<v1::PlanResult> RunPlan(const v1::PlanRequest& request, Device& device,
                                       Watchdog watchdog) {
  HONE_ASSIGN_OR_RETURN(const v1::Plan plan, TimingPlan(request.plan()));
  std::vector<std::vector<std::string>> schedules;
  std::vector<int> defaults;
  for (int task = 0; task < plan.tasks_size(); ++task) {
    if (task >= request.finalists_size() || request.finalists(task).schedules().empty()) {
      return absl::InvalidArgumentError("a task has no finalist");
    }
    const auto& finalists = request.finalists(task).schedules();
    std::vector<std::string>& all = schedules.emplace_back(finalists.begin(), finalists.end());
    const std::string& baseline = plan.tasks(task).schedule();
    defaults.push_back(static_cast<int>(std::ranges::find(all, baseline) - all.begin()));
    if (defaults.back() == all.size()) all.push_back(baseline);
  }
  if (request.finalists_size() != plan.tasks_size()) {
    return absl::InvalidArgumentError("finalists have no task");
  }
  HONE_ASSIGN_OR_RETURN(LoadedPlan loaded, LoadedPlan::Load(plan, schedules, device, watchdog));

  const Stopwatch watch;
  Series(plan, defaults).Run(loaded);
  const double warm_up = watch.Seconds();
  const double for_picking = std::min(0.6 * request.seconds(), request.seconds() - 5 * warm_up);
  const std::vector<int> winners = PickWinners(request, plan, loaded, for_picking);

  Series baseline(plan, defaults);
  Series tuned(plan, winners);
  Samples ratios;
  while (ratios.size() < 2 || (ratios.size() < kMostRuns / 2 &&
                               watch.Seconds() + 2 * baseline.run_seconds() < request.seconds())) {
    const bool tuned_first = ratios.size() % 2 == 1;
    const double first = (tuned_first ? tuned : baseline).Run(loaded);
    const double second = (tuned_first ? baseline : tuned).Run(loaded);
    ratios.push_back(tuned_first ? first / second : second / first);
  }

  v1::PlanResult result;
  result.set_default_seconds(baseline.Seconds());
  result.set_tuned_seconds(baseline.Seconds() * (winners == defaults ? 1 : Verdict(ratios)));
  result.set_noisy(baseline.Noisy() || tuned.Noisy());
  for (int task = 0; task < plan.tasks_size(); ++task) {
    v1::PlanResult::Task& entry = *result.add_tasks();
    entry.set_schedule(schedules[task][winners[task]]);
    entry.set_default_seconds(baseline.Seconds(task));
    entry.set_tuned_seconds((winners[task] == defaults[task] ? baseline : tuned).Seconds(task));
  }
  if (result.noisy()) UseSumsOfTasks(plan, result);
  return result;
}

}  // namespace hone
