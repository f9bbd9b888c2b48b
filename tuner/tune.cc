#include "tuner/tune.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "tuner/choose.h"
#include "tuner/final_timing.h"
#include "tuner/search.h"

namespace hone {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(200);
constexpr int64_t kFinalRequestId = 0;  // The search counts from 1.

class TuningLoop {
 public:
  TuningLoop(const v1::Plan& plan, Measurer& measurer, Cache& cache, const TuneOptions& options,
             Tasks tasks, Learner learner)
      : plan_(plan),
        measurer_(measurer),
        cache_(cache),
        options_(options),
        budget_(options.trials && !options.budget
                    ? INFINITY
                    : absl::ToDoubleSeconds(options.budget.value_or(options.default_budget))),
        tasks_(std::move(tasks)),
        learner_(std::move(learner)),
        search_(tasks_, learner_, cache, options, summary_) {
    summary_.set_device_class(measurer.device().device_class().name());
    summary_.set_peak_flops_per_second(measurer.device().roofline().flops_per_second());
    summary_.set_memory_bytes_per_second(measurer.device().roofline().memory_bytes_per_second());
    summary_.set_subgraphs_cached(static_cast<int>(
        std::ranges::count_if(tasks_, [](auto& task) { return task->state.ended; })));
  }

  absl::StatusOr<v1::TuneSummary> Run() {
    HONE_RETURN_IF_ERROR(RunSearch());
    HONE_RETURN_IF_ERROR(learner_.Save());
    summary_.set_search_seconds(Now());
    search_.DrawCurve();
    for (const auto& task : tasks_) HONE_RETURN_IF_ERROR(task->Refresh(cache_));
    std::optional<v1::PlanResult> timing;
    if (!summary_.interrupted()) {
      HONE_ASSIGN_OR_RETURN(timing, Conclude());
    }
    HONE_RETURN_IF_ERROR(Summarize(timing));
    return std::move(summary_);
  }

 private:
  double Now() const { return absl::ToDoubleSeconds(measurer_.Elapsed()); }

  // What the timing of the whole model cannot do without: compiling, synthetic weights, five runs.
  double LeastFinalSeconds() const {
    double seconds = 0.1 + static_cast<double>(WeightBytes(plan_)) / 1e9;
    for (const auto& task : tasks_) {
      // A trial is mostly a compilation, and a task has two or three finalists.
      const TaskProgress progress = search_.ProgressOf(*task);
      seconds += 2.5 * std::max(progress.seconds_per_trial - 5 * progress.seconds, 0.02) +
                 5 * task->report.count() * progress.seconds;
    }
    return seconds;
  }

  // For the final timing: 60 runs of the model, within 8% of the budget.
  double FinalTimingSeconds() const {
    const double wanted = std::clamp(60 * search_.BestSeconds(), 0.2, 20.0);
    return std::min(wanted, 0.08 * budget_);
  }

  // The command may take a tenth more than its budget, and half of that goes to the final timing.
  double SearchDeadline() const {
    const double least = LeastFinalSeconds();
    if (least > 0.7 * budget_) return budget_;  // The search matters more.
    return std::min(budget_, 1.05 * budget_ - least - FinalTimingSeconds());
  }

  // Reports progress, and says whether to go on.
  bool Tick(bool timing_whole_model) {
    if (options_.interrupted && options_.interrupted()) summary_.set_interrupted(true);
    if (!options_.progress) return !summary_.interrupted();
    v1::TuneProgress progress;
    const double by_trials =
        static_cast<double>(summary_.trials()) /
        static_cast<double>(std::max<int64_t>(options_.trials.value_or(INT64_MAX), 1));
    progress.set_seconds(Now());
    progress.set_fraction(std::min(std::max(Now() / std::max(budget_, 1e-3), by_trials), 1.0));
    progress.set_trials(summary_.trials());
    progress.set_trials_failed(summary_.trials_failed());
    progress.set_subgraphs(plan_.tasks_size());
    progress.set_subgraphs_done(static_cast<int>(std::ranges::count_if(
        tasks_, [](auto& task) { return !task->report.stop_reason().empty(); })));
    progress.set_default_seconds(search_.DefaultSeconds());
    progress.set_best_seconds(search_.BestSeconds());
    progress.set_timing_whole_model(timing_whole_model);
    options_.progress(progress);
    return !summary_.interrupted();
  }

  absl::StatusOr<std::optional<v1::MeasureResult>> Await(double deadline) {
    HONE_ASSIGN_OR_RETURN(
        std::optional<v1::MeasureResult> result,
        measurer_.Next(std::clamp(absl::Seconds(deadline - Now()), absl::Milliseconds(1), kTick)));
    // One is enough, since a device repeats its warning with every result.
    if (result && !result->warning().empty() && !std::exchange(device_has_warned_, true)) {
      summary_.add_warnings(result->warning());
    }
    return result;
  }

  absl::Status RunSearch() {
    while (Tick(false) && Now() < SearchDeadline()) {
      while (search_.outstanding() < measurer_.Capacity()) {
        HONE_ASSIGN_OR_RETURN(std::optional<v1::MeasureRequest> request,
                              search_.NextRequest(Now()));
        if (!request) break;
        measurer_.Submit(*std::move(request));
      }
      if (search_.outstanding() == 0 && (search_.IsOver() || search_.IsAtTrialLimit())) break;
      HONE_ASSIGN_OR_RETURN(const std::optional<v1::MeasureResult> result, Await(SearchDeadline()));
      if (result) HONE_RETURN_IF_ERROR(search_.Accept(*result, Now()));
    }
    measurer_.CancelAll();
    search_.DropOutstanding();
    std::string reason = search_.IsAtTrialLimit() ? "trials" : "budget";
    if (summary_.interrupted()) reason = "interrupted";
    if (reason == "budget" && !search_.IsOver() &&
        summary_.trials() + options_.earlier_trials == 0) {
      summary_.add_warnings(
          "the budget was too short for any trial, so this run tuned nothing; give a longer "
          "--budget");
    }
    for (const auto& task : tasks_) {
      if (task->report.stop_reason().empty()) task->report.set_stop_reason(reason);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<v1::PlanResult>> TimeWholeModel(const v1::PlanRequest& plan) {
    const double deadline = 1.1 * budget_ + absl::ToDoubleSeconds(options_.grace);
    std::string obstacle = "the budget is too short for it";
    if (Now() + LeastFinalSeconds() < deadline) {
      v1::MeasureRequest request;
      request.set_id(kFinalRequestId);
      (*request.mutable_plan() = plan).set_seconds(FinalTimingSeconds());
      measurer_.Submit(std::move(request));
      while (Tick(true) && Now() < deadline) {
        HONE_ASSIGN_OR_RETURN(const std::optional<v1::MeasureResult> result, Await(deadline));
        if (!result || result->id() != kFinalRequestId) continue;
        if (Answers(result->plan(), plan)) return result->plan();
        obstacle = result->plan().failure();
        break;
      }
      measurer_.CancelAll();
    }
    if (!summary_.interrupted()) {
      summary_.add_warnings("the whole model was not timed, so its times are estimates: " +
                            obstacle);
    }
    return std::nullopt;
  }

  // Settles the schedules, and marks the searches as ended.
  absl::StatusOr<std::optional<v1::PlanResult>> Conclude() {
    const v1::PlanRequest request = FinalRequest(plan_, tasks_);
    HONE_ASSIGN_OR_RETURN(std::optional<v1::PlanResult> timing,
                          FindFinalTiming(request, measurer_.device(), cache_));
    if (!timing) {
      HONE_ASSIGN_OR_RETURN(timing, TimeWholeModel(request));
    }
    // A run that had no time for anything must not make later runs skip the search.
    const bool searched = summary_.trials() > 0 || std::ranges::none_of(tasks_, [](auto& task) {
                            return task->state.trials.empty();
                          });
    if (summary_.interrupted()) return timing;
    const bool lost = timing && timing->tuned_seconds() > timing->default_seconds();
    if (lost) {
      summary_.add_warnings(
          absl::StrCat("the whole model was slower with the schedules found (",
                       FormatSeconds(timing->tuned_seconds()), ") than with the defaults (",
                       FormatSeconds(timing->default_seconds()), "), so the defaults are kept"));
      RevertToDefaults(request, *timing);
    }
    if (!searched && !lost) return timing;
    if (timing) {
      HONE_RETURN_IF_ERROR(
          StoreFinalTiming(request, *timing, tasks_, searched, measurer_.device(), cache_));
      return timing;
    }
    for (const auto& task : tasks_) {
      if (!task->state.trials.empty()) HONE_RETURN_IF_ERROR(cache_.End(task->key, ""));
    }
    return timing;
  }

  void WarnOfFailures(const Task& task) {
    const v1::Trial* default_schedule = task.state.Find(task.seeds.front().text);
    if (default_schedule == nullptr || IsOk(*default_schedule)) return;
    summary_.add_warnings(absl::StrCat(
        task.state.Fastest() == nullptr ? "no schedule passed its check" : "the default failed",
        " for ", task.report.label(), " (", default_schedule->message(),
        "); check the library with hone verify"));
  }

  absl::Status Summarize(const std::optional<v1::PlanResult>& timing) {
    for (int i = 0; i < plan_.tasks_size(); ++i) {
      Task& task = *tasks_[i];
      HONE_RETURN_IF_ERROR(task.Refresh(cache_));
      v1::TuneSummary::Subgraph& report = *summary_.add_subgraphs() = task.report;
      HONE_ASSIGN_OR_RETURN(*report.mutable_choice(), Choose(task, learner_.model(), cache_));
      if (timing) {
        report.set_default_seconds(timing->tasks(i).default_seconds());
        report.set_tuned_seconds(timing->tasks(i).tuned_seconds());
      } else if (task.state.Fastest() != nullptr) {
        report.set_default_seconds(search_.DefaultSeconds(task));
        report.set_tuned_seconds(search_.BestSeconds(task));
      }
      WarnOfFailures(task);
    }
    summary_.set_timed_whole_model(timing.has_value());
    summary_.set_default_seconds(timing ? timing->default_seconds() : search_.DefaultSeconds());
    summary_.set_tuned_seconds(timing ? timing->tuned_seconds() : search_.BestSeconds());
    if (timing && timing->noisy()) {
      summary_.add_warnings(
          "the machine was busy while the whole model was timed, so its times are sums over the "
          "subgraphs");
    }
    if (summary_.trials_noisy() > summary_.trials() / 10) {
      summary_.add_warnings(absl::StrCat(
          "the machine was busy during ", summary_.trials_noisy(), " of ", summary_.trials(),
          " trials; disturbed runs were timed again, but a quiet machine tunes better"));
    }
    return absl::OkStatus();
  }

  const v1::Plan& plan_;
  Measurer& measurer_;
  Cache& cache_;
  const TuneOptions& options_;
  double budget_;
  Tasks tasks_;
  Learner learner_;
  v1::TuneSummary summary_;
  Search search_;
  bool device_has_warned_ = false;
};

}  // namespace

absl::StatusOr<v1::TuneSummary> Tune(const v1::Plan& plan, const Backend& backend,
                                     Measurer& measurer, Cache& cache, const TuneOptions& options) {
  HONE_ASSIGN_OR_RETURN(Tasks tasks,
                        MakeTasks(plan, backend, measurer.device(), cache, Purpose::kSearch));
  HONE_ASSIGN_OR_RETURN(Learner learner, Learner::Create(cache, backend, measurer.device(),
                                                         CostModel(backend.feature_set())));
  absl::StatusOr<v1::TuneSummary> summary =
      TuningLoop(plan, measurer, cache, options, std::move(tasks), std::move(learner)).Run();
  if (!summary.ok()) measurer.CancelAll();
  return summary;
}

}  // namespace hone
