#include "tuner/search.h"

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "tuner/proposer.h"

namespace hone {
namespace {

// Shares of the search time.
constexpr double kModelShare = 0.10;  // for proposing, ranking and training
constexpr double kTrainingShare = 0.04;

constexpr int kBatchSize = 8;
constexpr double kLongestProposalSeconds = 0.06;
constexpr double kLongestBatchSeconds = 2.5;
constexpr double kMostBatchBytes = 400e6;  // since each candidate may pack the weights anew
constexpr int64_t kEarlyTrials = 16;
constexpr size_t kFailuresToGiveUp = 6;
constexpr int kMostPredictions = 2000;

std::string ClaimOf(const Task& task) {
  return task.key.device_class.name() + task.key.subgraph_key;
}

// Noisy trials within 10% of the best, which a disturbance may have cost the lead.
std::vector<std::string> WorthTimingAgain(const Task& task, size_t most) {
  const std::vector<const v1::Trial*> ranking = task.state.FastestFirst();
  std::vector<std::string> schedules;
  for (const v1::Trial* trial : std::span(ranking).subspan(1)) {
    if (trial->seconds() >= 1.1 * ranking.front()->seconds() || schedules.size() == most) break;
    if (trial->noisy()) schedules.push_back(trial->schedule());
  }
  return schedules;
}

}  // namespace

Search::Search(Tasks& tasks, Learner& learner, Cache& cache, const TuneOptions& options,
               v1::TuneSummary& summary)
    : tasks_(tasks),
      learner_(learner),
      cache_(cache),
      options_(options),
      summary_(summary),
      random_(options.seed) {
  for (const auto& task : tasks_) {
    // No sizes are known at which it could be run safely.
    if (task->report.calls_per_request() == 0) task->report.set_stop_reason("unreached");
    if (!task->state.ended) continue;
    task->patience_from = task->state.count;
    if (!options.budget && !options.trials) task->report.set_stop_reason("cached");
  }
  Calibrate();
}

void Search::Calibrate() {
  std::vector<double> ratios;
  for (const auto& task : tasks_) {
    const v1::Trial* trial = task->state.FindTimed(task->seeds.front().text);
    if (trial == nullptr) continue;
    ratios.push_back(trial->seconds() / std::exp(task->seeds.front().features.prior));
  }
  if (!ratios.empty()) cycle_seconds_ = Median(ratios);
}

double Search::DefaultSeconds(const Task& task) const {
  const v1::Trial* trial = task.state.FindTimed(task.seeds.front().text);
  return trial != nullptr ? trial->seconds() : BestSeconds(task);
}

double Search::BestSeconds() const {
  double seconds = 0;
  for (const auto& task : tasks_) seconds += task->report.calls_per_request() * BestSeconds(*task);
  return seconds;
}

double Search::DefaultSeconds() const {
  double seconds = 0;
  for (const auto& task : tasks_)
    seconds += task->report.calls_per_request() * DefaultSeconds(*task);
  return seconds;
}

bool Search::IsOver() const {
  return std::ranges::none_of(tasks_,
                              [](auto& task) { return task->report.stop_reason().empty(); });
}

int64_t Search::TrialsLeft() const {
  int64_t left = options_.trials.value_or(INT64_MAX) - summary_.trials();
  for (const auto& [id, batch] : batches_) left -= batch.trials;
  return left;
}

int64_t Search::TrialsReserved() const {
  const int64_t untimed = std::ranges::count_if(
      tasks_, [](auto& task) { return task->state.trials.empty() && task->batches_out == 0; });
  return std::min(untimed, options_.trials.value_or(0) / 2);
}

std::vector<Task*> Search::ByPriority() const {
  std::vector<Task*> open;
  std::map<const Task*, std::pair<bool, double>> rank;
  for (const auto& task : tasks_) {
    if (!task->report.stop_reason().empty()) continue;
    const TaskProgress progress = ProgressOf(*task);
    const double weight = progress.calls * progress.seconds;
    const double spent = task->report.search_seconds() +
                         static_cast<double>(task->pending.size()) * progress.seconds_per_trial;
    const bool is_untimed = task->state.trials.empty() && task->batches_out == 0;
    rank[open.emplace_back(task.get())] = {!is_untimed, spent == 0 ? -weight : spent / weight};
  }
  std::ranges::sort(open, {}, [&](const Task* task) { return rank[task]; });
  return open;
}

absl::Status Search::Stop(Task& task, const std::string& reason) {
  if (task.batches_out > 0) return absl::OkStatus();  // They may still bring a gain.
  task.report.set_stop_reason(reason);
  return task.state.ended ? absl::OkStatus() : cache_.End(task.key, "");
}

absl::StatusOr<Search::Batch> Search::ProposeBatch(Task& task, size_t count, double elapsed) {
  // With this batch's own time, or the first tasks would have almost none for ranking.
  const double until = elapsed + static_cast<double>(count) * ProgressOf(task).seconds_per_trial;
  const double allowance = kModelShare * load_.cpu_share * until - summary_.cost_model_seconds();
  const v1::Trial* best = task.state.Fastest();
  std::vector<Candidate> proposed;
  if (load_.devices_idle && allowance < 0) proposed = UnrankedCandidates(task, count, random_);
  const bool ranked = proposed.empty();
  if (ranked) {
    ProposalOptions wanted{.count = count, .seconds = std::min(allowance, kLongestProposalSeconds)};
    if (best == nullptr) wanted.first.push_back(task.seeds.front());
    // Looked up for each batch, since similar subgraphs improve during the run.
    HONE_ASSIGN_OR_RETURN(wanted.warm, task.WarmStarts(cache_));
    Proposal proposal = Propose(task, learner_.model(), std::move(wanted), random_);
    proposed = std::move(proposal.batch);
    task.spare_candidates = std::move(proposal.spare_candidates);
  }

  Batch batch{.task = &task, .trials = std::ssize(proposed)};
  if (proposed.empty()) return batch;
  if (best != nullptr) {
    proposed.insert(proposed.begin(), task.measured.at(best->schedule()).value_or(Candidate()));
  }
  if (ranked) Score(learner_.model(), proposed);
  batch.baseline = proposed.front().text;
  for (const Candidate& candidate : std::span(proposed).subspan(1)) {
    batch.candidates.push_back(candidate.text);
    batch.predicted.push_back(ranked ? std::exp(candidate.score - proposed.front().score) : 0);
  }
  if (!task.OwesRematch()) {
    task.confirmed = batch.baseline;
  } else if (!task.pending.contains(task.confirmed)) {
    batch.candidates.push_back(batch.rematch = task.confirmed);
  }
  return batch;
}

std::optional<Search::Batch> Search::RetimingBatch(Task& task) const {
  const v1::Trial* best = task.state.Fastest();
  if (best == nullptr || task.batches_out > 0) return std::nullopt;
  if (task.OwesRematch()) {
    return Batch{&task, best->schedule(), {task.confirmed}, {}, 0, task.confirmed};
  }
  if (!task.timed_again.empty()) return std::nullopt;
  Batch batch{&task, best->schedule(), WorthTimingAgain(task, kBatchSize)};
  task.timed_again.insert(batch.candidates.begin(), batch.candidates.end());
  return batch.candidates.empty() ? std::nullopt : std::optional(std::move(batch));
}

absl::StatusOr<std::optional<Search::Batch>> Search::BatchFor(Task& task, double model_seconds,
                                                              double elapsed) {
  const v1::Trial* best = task.state.Fastest();
  const bool untimed = task.state.trials.empty();
  const int64_t trials_left =
      TrialsLeft() - std::max<int64_t>(TrialsReserved() - (untimed ? 1 : 0), 0);
  // Until it has a baseline, a task has one batch out.
  if ((best == nullptr && task.batches_out > 0) || (trials_left <= 0 && !untimed)) {
    return std::nullopt;
  }
  const TaskProgress progress = ProgressOf(task);
  const int64_t patience = Patience(progress, model_seconds);
  std::optional<std::string> reason;
  if (options_.early_stopping) {
    reason = ReasonToStop(progress, model_seconds);
    if (task.batches_out > 0 && progress.stale_trials + std::ssize(task.pending) >= patience) {
      return std::nullopt;
    }
  }
  if (best == nullptr && task.state.trials.size() >= kFailuresToGiveUp) reason = "failed";

  if (!reason) {
    const double affordable = std::min(kLongestBatchSeconds / progress.seconds_per_trial,
                                       kMostBatchBytes / (task.workload.constant_bytes + 1));
    // A subgraph's first trials gain the most, so the others should soon get theirs.
    const int size = kBatchSize / (progress.trials < kEarlyTrials ? 2 : 1);
    const double count = std::min(
        {std::max(affordable, 2.0), 1.0 * size, std::max(static_cast<double>(trials_left), 1.0)});
    HONE_ASSIGN_OR_RETURN(Batch batch, ProposeBatch(task, static_cast<size_t>(count), elapsed));
    if (batch.trials > 0) return batch;
    reason = best == nullptr ? "failed" : "exhausted";
  }
  if (std::optional<Batch> batch = RetimingBatch(task)) return batch;
  HONE_RETURN_IF_ERROR(Stop(task, *reason));
  return std::nullopt;
}

absl::StatusOr<std::optional<v1::MeasureRequest>> Search::NextRequest(double elapsed_seconds) {
  if (IsAtTrialLimit()) return std::nullopt;
  const Stopwatch watch;
  if (options_.server_load) load_ = options_.server_load();
  if (training_seconds_ <= kTrainingShare * load_.cpu_share * elapsed_seconds) {
    for (const auto& task : tasks_) {
      if (std::exchange(task->has_unlearned_trials, false))
        learner_.Observe(task->key.subgraph, task->Group());
    }
    HONE_RETURN_IF_ERROR(learner_.Train());
    training_seconds_ += watch.Seconds();
  }
  const double model_seconds = BestSeconds();
  std::optional<Batch> batch;
  for (Task* task : ByPriority()) {
    if (options_.claims != nullptr && !options_.claims->Claim(ClaimOf(*task), this)) continue;
    if (task->batches_out == 0) {
      if (const absl::Status status = task->Refresh(cache_); !status.ok()) {
        Release(*task);
        return status;
      }
    }
    absl::StatusOr<std::optional<Batch>> found = BatchFor(*task, model_seconds, elapsed_seconds);
    if (!found.ok() || !*found) Release(*task);
    HONE_ASSIGN_OR_RETURN(batch, std::move(found));
    if (batch) break;
  }
  summary_.set_cost_model_seconds(summary_.cost_model_seconds() + watch.Seconds());
  if (!batch) return std::nullopt;

  Task& task = *batch->task;
  ++task.batches_out;
  task.pending.insert(batch->candidates.begin(), batch->candidates.end());
  v1::MeasureRequest request;
  request.set_id(next_id_++);
  v1::BatchRequest& work = *request.mutable_batch() = task.request;
  work.set_baseline(batch->baseline);
  work.mutable_candidates()->Assign(batch->candidates.begin(), batch->candidates.end());
  work.set_repeats(static_cast<int>(batch->candidates.size() - batch->predicted.size()));
  batch->request = work;
  batches_.emplace(request.id(), *std::move(batch));
  return request;
}

void Search::Release(const Task& task) const {
  if (options_.claims == nullptr || task.batches_out > 0) return;
  options_.claims->Release(ClaimOf(task), this);
}

void Search::Finish(const Batch& batch) {
  for (const std::string& schedule : batch.candidates) batch.task->pending.erase(schedule);
  --batch.task->batches_out;
  Release(*batch.task);
}

void Search::DropOutstanding() {
  for (const auto& [id, batch] : batches_) Finish(batch);
  batches_.clear();
}

void Search::Count(const Batch& batch, const v1::MeasureResult& result) {
  v1::TuneSummary::Subgraph& report = batch.task->report;
  report.set_search_seconds(report.search_seconds() + std::max(result.device_seconds(), 0.0));
  const auto count = [&](const v1::Trial& trial) {
    report.set_trials(report.trials() + 1);
    summary_.set_trials(summary_.trials() + 1);
    summary_.set_trials_failed(summary_.trials_failed() + (IsOk(trial) ? 0 : 1));
    summary_.set_trials_noisy(summary_.trials_noisy() + (trial.noisy() ? 1 : 0));
  };
  const v1::Trial& baseline = result.batch().baseline();
  if (batch.trials > batch.predicted.size()) count(baseline);
  for (int i = 0; i < std::min<int64_t>(result.batch().trials_size(), std::ssize(batch.predicted));
       ++i) {
    const v1::Trial& trial = result.batch().trials(i);
    count(trial);
    if (!IsOk(trial) || batch.predicted[i] == 0 ||
        summary_.predictions_size() >= kMostPredictions) {
      continue;
    }
    v1::TuneSummary::Prediction& prediction = *summary_.add_predictions();
    prediction.set_predicted(batch.predicted[i]);
    prediction.set_measured(static_cast<float>(trial.seconds() / baseline.seconds()));
  }
}

void Search::SettleRematch(const Batch& batch, double claimed_lead) {
  Task& task = *batch.task;
  const v1::Trial* former_best = task.state.FindTimed(batch.rematch);
  const v1::Trial* new_best = task.state.FindTimed(batch.baseline);
  double lead = 1;
  // The older wins a tie, as in Fastest.
  const auto rank = [](const v1::Trial* trial) { return std::pair(trial->seconds(), trial); };
  if (new_best != nullptr && (former_best == nullptr || rank(new_best) < rank(former_best))) {
    task.confirmed = batch.baseline;
    lead = former_best != nullptr ? former_best->seconds() / new_best->seconds() : claimed_lead;
  }
  const auto gain = std::ranges::find(gains_.rbegin(), gains_.rend(), &task, &Gain::task);
  if (gain != gains_.rend()) gain->speedup = std::max(gain->speedup * lead / claimed_lead, 1.0);
}

absl::Status Search::Accept(const v1::MeasureResult& result, double elapsed_seconds) {
  const auto found = batches_.find(result.id());
  if (found == batches_.end()) return absl::OkStatus();
  const Batch& batch = found->second;
  Task& task = *batch.task;
  if (!Answers(result.batch(), batch.request)) {
    return absl::InternalError("a worker's result does not answer its request");
  }
  if (result.does_not_fit()) {
    // Not stored: the schedule may be the best one on a machine with more room.
    if (task.report.stop_reason() != "failed") {
      summary_.add_warnings(absl::StrCat(task.report.label(),
                                         " cannot be timed: ", result.batch().baseline().message(),
                                         "; raise that limit"));
    }
    task.report.set_stop_reason("failed");
    Finish(batch);
    batches_.erase(found);
    return absl::OkStatus();
  }
  const v1::Trial* best = task.state.Fastest();
  const std::string former = best != nullptr ? best->schedule() : batch.baseline;
  const v1::Trial* former_best = task.state.FindTimed(batch.rematch);
  const v1::Trial* baseline = task.state.FindTimed(batch.baseline);
  const double lead = former_best != nullptr && baseline != nullptr
                          ? former_best->seconds() / baseline->seconds()
                          : 1;
  HONE_RETURN_IF_ERROR(cache_.Record(task.key, result.batch(), batch.rematch));
  HONE_RETURN_IF_ERROR(task.Refresh(cache_));
  if (!batch.rematch.empty()) SettleRematch(batch, lead);
  const v1::Trial* beaten = task.state.FindTimed(batch.rematch.empty() ? former : task.confirmed);
  if (beaten != nullptr && beaten->seconds() > BestSeconds(task)) {
    gains_.push_back({elapsed_seconds, &task, beaten->seconds() / BestSeconds(task)});
  }
  Count(batch, result);
  Finish(batch);
  batches_.erase(found);

  task.has_unlearned_trials = true;
  Calibrate();
  searched_seconds_ = elapsed_seconds;
  return absl::OkStatus();
}

void Search::DrawCurve() const {
  const auto add = [&](double when, double model_seconds) {
    v1::TuneSummary::Point& point = *summary_.add_curve();
    point.set_search_seconds(when);
    point.set_model_seconds(model_seconds);
  };
  if (searched_seconds_ == 0) return;
  // Backwards, in today's times: each new best is undone by its ratio to the one before.
  double model_seconds = 0;
  for (const auto& task : tasks_) {
    const v1::Trial* best = task->state.Fastest();
    if (best != nullptr) model_seconds += task->report.calls_per_request() * best->seconds();
  }
  std::map<const Task*, double> seconds;
  add(searched_seconds_, model_seconds);
  for (auto gain = gains_.rbegin(); gain != gains_.rend(); ++gain) {
    add(gain->when, model_seconds);
    double& each = seconds.try_emplace(gain->task, BestSeconds(*gain->task)).first->second;
    model_seconds += gain->task->report.calls_per_request() * each * (gain->speedup - 1);
    each *= gain->speedup;
  }
  add(0, model_seconds);
  std::reverse(summary_.mutable_curve()->pointer_begin(), summary_.mutable_curve()->pointer_end());
}

}  // namespace hone
