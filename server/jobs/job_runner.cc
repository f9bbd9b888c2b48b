#include "server/jobs/job_runner.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/backends.h"
#include "compiler/library/build_library.h"
#include "compiler/usable_cores.h"
#include "server/jobs/job_state.h"
#include "server/leases/queue_measurer.h"
#include "tuner/choose.h"
#include "tuner/tune.h"

namespace hone {
namespace {

constexpr absl::Duration kPollPeriod = absl::Milliseconds(100);
// A job that kills the server must not keep it from starting for ever.
constexpr int kMaxFruitlessStarts = 10;
constexpr absl::Duration kHealthyAfter = absl::Seconds(5);
// For timing the whole model, which may have to wait for a lost worker to be given up.
constexpr absl::Duration kGrace = absl::Minutes(5);
// With their full allowances, this many loops take about a quarter of a core.
constexpr double kLoopsPerCore = 2;
// Workers that start together should all count as "the first to come".
constexpr absl::Duration kLatecomers = absl::Seconds(1);

}  // namespace

// One job on one class.
class JobRunner::ClassRun {
 public:
  ClassRun(JobRunner& runner, const v1::Job& job, int index)
      : runner_(runner), id_(job.id()), spec_(job.spec()), index_(index), start_(job.runs(index)) {}

  // Fails only if the outcome cannot be stored.
  absl::Status Run(const v1::Plan& plan) {
    if (IsFinished(start_.state())) return absl::OkStatus();
    const absl::Status status = TuneAndBuild(plan);
    if (status.ok() || runner_.IsOver(id_)) return absl::OkStatus();
    const absl::Status stored = Commit([&](v1::Job::Run& run) { End(run, status); });
    return stored.ok() ? stored : status;
  }

 private:
  using Edit = std::function<void(v1::Job::Run&)>;

  absl::Status Commit(const Edit& edit) {
    return runner_.jobs_.Commit(id_, [&](v1::Job& job) { edit(*job.mutable_runs(index_)); });
  }

  void ShowActivity(const std::string& waiting_for, const v1::TuneProgress* progress = nullptr) {
    runner_.jobs_.Note(id_, [&](v1::Job& job) {
      v1::Job::Run& run = *job.mutable_runs(index_);
      run.set_state(waiting_for.empty() ? v1::Job::STATE_TUNING : v1::Job::STATE_WAITING);
      run.set_waiting_for(waiting_for);
      if (progress != nullptr) *run.mutable_progress() = WithEarlierStarts(*progress);
    });
  }

  bool SearchMustEnd() {
    const absl::StatusOr<v1::Job> job = runner_.jobs_.Get(id_);
    return runner_.stopping_ || !job.ok() || job->stopping() || IsFinished(job->state());
  }

  v1::TuneProgress WithEarlierStarts(v1::TuneProgress progress) const {
    const v1::TuneProgress& earlier = start_.progress();
    progress.set_seconds(earlier.seconds() + progress.seconds());
    progress.set_fraction(earlier.fraction() + (1 - earlier.fraction()) * progress.fraction());
    progress.set_trials(earlier.trials() + progress.trials());
    progress.set_trials_failed(earlier.trials_failed() + progress.trials_failed());
    return progress;
  }

  absl::Status TuneAndBuild(const v1::Plan& plan) {
    HONE_ASSIGN_OR_RETURN(LeaseQueue* const queue, AwaitClass());
    if (gpu::NamesGpu(queue->device_class().target())) HONE_RETURN_IF_ERROR(CheckSuitsGpus(plan));
    v1::TuneSummary summary = start_.summary();
    // An earlier server's schedules may be for another partition, or another code generator.
    if (!SummaryFits(summary, plan)) {
      HONE_ASSIGN_OR_RETURN(summary, Search(plan, *queue));
    }
    return Build(summary, queue->device_class());
  }

  static bool SummaryFits(const v1::TuneSummary& summary, const v1::Plan& plan) {
    return !summary.device_class().empty() &&
           std::ranges::equal(summary.subgraphs(), plan.tasks(), [](const auto& a, const auto& b) {
             return a.key() == SubgraphKey(b.subgraph());
           });
  }

  absl::StatusOr<LeaseQueue*> AwaitClass() {
    for (;; absl::SleepFor(kPollPeriod)) {
      if (LeaseQueue* queue = runner_.devices_.QueueOfClass(start_.device_class())) return queue;
      if (SearchMustEnd()) return absl::CancelledError();
      ShowActivity("a worker of class " + start_.device_class() + ", of which none has ever come");
    }
  }

  TuneOptions RemainingLimits() const {
    TuneOptions options{.seed = spec_.seed(),
                        .early_stopping = !spec_.no_early_stop(),
                        .grace = kGrace,
                        .claims = &runner_.claims_};
    const v1::TuneProgress& spent = start_.progress();
    const auto rest_of = [&](absl::Duration budget) {
      return std::max(absl::ZeroDuration(), budget - absl::Seconds(spent.seconds()));
    };
    options.earlier_trials = spent.trials();
    options.default_budget = rest_of(kDefaultBudget);
    if (spec_.has_budget_seconds()) options.budget = rest_of(absl::Seconds(spec_.budget_seconds()));
    if (spec_.has_trials()) options.trials = std::max<int64_t>(0, spec_.trials() - spent.trials());
    return options;
  }

  absl::StatusOr<v1::TuneSummary> Search(const v1::Plan& plan, LeaseQueue& queue) {
    if (start_.fruitless_starts() >= kMaxFruitlessStarts) {
      return absl::AbortedError("the server died each time that it started this search");
    }
    HONE_RETURN_IF_ERROR(
        Commit([](v1::Job::Run& run) { run.set_fruitless_starts(run.fruitless_starts() + 1); }));
    ShowActivity(queue.WaitingFor());
    absl::Time healthy_at = SteadyNow() + kHealthyAfter;
    const auto checkpoint = [&] {
      healthy_at = absl::InfiniteFuture();
      return Commit([](v1::Job::Run& run) { run.clear_fruitless_starts(); });
    };
    ++runner_.searches_;
    const absl::Cleanup count_down = [this] { --runner_.searches_; };
    QueueMeasurer measurer(queue, spec_.priority(), checkpoint);
    TuneOptions options = RemainingLimits();
    options.server_load = [&, cores = UsableCores()] {
      return ServerLoad{.cpu_share = std::min(1.0, kLoopsPerCore * cores / runner_.searches_),
                        .devices_idle = queue.IdleWorkers() > 1};
    };
    options.interrupted = [this] { return SearchMustEnd(); };
    options.progress = [&](const v1::TuneProgress& progress) {
      ShowActivity(queue.WaitingFor(), &progress);
      if (SteadyNow() > healthy_at) checkpoint().IgnoreError();  // the next result reports it
    };
    HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(measurer.device().device_class()));
    HONE_ASSIGN_OR_RETURN(v1::TuneSummary summary,
                          Tune(plan, *backend, measurer, runner_.cache_, options));
    if (runner_.IsOver(id_)) {
      HONE_RETURN_IF_ERROR(checkpoint());
      return absl::CancelledError();
    }

    const v1::TuneProgress& earlier = start_.progress();
    if (spec_.has_mix()) *summary.mutable_mix() = spec_.mix();
    summary.set_trials(summary.trials() + earlier.trials());
    summary.set_trials_failed(summary.trials_failed() + earlier.trials_failed());
    summary.set_search_seconds(summary.search_seconds() + earlier.seconds());
    HONE_RETURN_IF_ERROR(Commit([&](v1::Job::Run& run) {
      run.set_state(v1::Job::STATE_BUILDING);
      run.clear_waiting_for();
      run.mutable_progress()->set_trials(summary.trials());
      run.mutable_progress()->set_fraction(1);
      *run.mutable_summary() = summary;
    }));
    HONE_RETURN_IF_ERROR(measurer.Acknowledge());
    return summary;
  }

  absl::Status Build(const v1::TuneSummary& summary, const v1::DeviceClass& device_class) {
    FileStore& files = runner_.files_;
    HONE_ASSIGN_OR_RETURN(const ScratchFolder folder, files.NewScratch());
    const std::filesystem::path output = folder.path() / "library.so";
    v1::ModelTask::Build build;
    *build.mutable_device_class() = device_class;
    for (const v1::Choice& choice : ChoicesOf(summary)) *build.add_choices() = choice;
    build.set_output(output);
    HONE_RETURN_IF_ERROR(
        runner_.sandbox_.Build(spec_, std::move(build), [&] { return runner_.IsOver(id_); }));

    const auto keep = files.KeepAll();
    HONE_ASSIGN_OR_RETURN(const v1::File library, files.AddCopyOf(output));
    HONE_ASSIGN_OR_RETURN(const v1::File header, files.AddCopyOf(HeaderPath(output)));
    return Commit([&](v1::Job::Run& run) {
      run.set_state(v1::Job::STATE_SUCCEEDED);
      *run.mutable_library() = library;
      *run.mutable_header() = header;
    });
  }

  JobRunner& runner_;
  const std::string id_;
  const v1::JobSpec spec_;
  const int index_;
  const v1::Job::Run start_;  // as an earlier server left it
};

bool JobRunner::IsOver(const std::string& id) {
  const absl::StatusOr<v1::Job> job = jobs_.Get(id);
  return stopping_ || absl::IsNotFound(job.status()) || (job.ok() && IsFinished(job->state()));
}

absl::StatusOr<v1::Job> JobRunner::AwaitClasses(const std::string& id) {
  for (; !IsOver(id); absl::SleepFor(kPollPeriod)) {
    HONE_ASSIGN_OR_RETURN(v1::Job job, jobs_.Get(id));
    if (!job.runs().empty()) return job;
    if (job.stopping()) break;
    if (devices_.OnlineClasses().empty()) {
      jobs_.Note(id, [](v1::Job& waiting) {
        waiting.set_state(v1::Job::STATE_WAITING);
        waiting.set_waiting_for("a worker of any class");
      });
      continue;
    }
    absl::SleepFor(kLatecomers);
    const std::vector<std::string> classes = devices_.OnlineClasses();
    HONE_RETURN_IF_ERROR(jobs_.Commit(id, [&](v1::Job& waiting) { AddRuns(waiting, classes); }));
  }
  return absl::CancelledError();
}

absl::Status JobRunner::RunJob(const v1::Job& submitted) {
  const std::string& id = submitted.id();
  HONE_ASSIGN_OR_RETURN(const v1::Plan plan,
                        sandbox_.Plan(submitted.spec(), [&] { return IsOver(id); }));
  HONE_ASSIGN_OR_RETURN(const v1::Job job, AwaitClasses(id));
  return ParallelFor(job.runs_size(), job.runs_size(), [&](int64_t index) {
    // At once, since another class may wait for a worker for ever.
    const absl::Status status = ClassRun(*this, job, static_cast<int>(index)).Run(plan);
    if (!status.ok()) jobs_.Fail(id, status);
    return status;
  });
}

void JobRunner::StartJobs() {
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  std::erase_if(running_, [](const auto& entry) {
    return entry.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  for (const v1::Job& job : jobs_.Unfinished()) {
    if (running_.contains(job.id())) continue;
    running_[job.id()] = std::async(std::launch::async, [this, job] {
      absl::Status status;
      try {
        status = RunJob(job);
      } catch (const std::exception& error) {  // no memory, or no thread
        status = absl::InternalError(error.what());
      }
      if (!status.ok() && !stopping_) jobs_.Fail(job.id(), status);
    });
  }
}

void JobRunner::Stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  running_.clear();
}

}  // namespace hone
