#pragma once

#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tuner/learner.h"
#include "tuner/task.h"
#include "tuner/tune.h"

namespace hone {

// Decides what to measure next, and takes in the results. It knows nothing of devices or deadlines.
class Search {
 public:
  // The arguments must outlive the search. It writes its counts to the summary.
  Search(Tasks& tasks, Learner& learner, Cache& cache, const TuneOptions& options,
         v1::TuneSummary& summary);
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;
  ~Search() { DropOutstanding(); }

  // The next batch, or nothing if none is worth starting now.
  absl::StatusOr<std::optional<v1::MeasureRequest>> NextRequest(double elapsed_seconds);
  // Ignores a result that it is not waiting for.
  absl::Status Accept(const v1::MeasureResult& result, double elapsed_seconds);
  void DropOutstanding();

  // Writes how the sum over the timed subgraphs fell. Call it once, at the end.
  void DrawCurve() const;

  size_t outstanding() const { return batches_.size(); }
  bool IsAtTrialLimit() const { return TrialsLeft() <= 0; }
  // Whether every task has stopped.
  bool IsOver() const;

  TaskProgress ProgressOf(const Task& task) const { return task.Progress(cycle_seconds_); }
  // Of one call; estimates where nothing was timed.
  double BestSeconds(const Task& task) const { return ProgressOf(task).seconds; }
  double DefaultSeconds(const Task& task) const;
  // Sums of those over the model.
  double BestSeconds() const;
  double DefaultSeconds() const;

 private:
  struct Batch {
    Task* task = nullptr;
    std::string baseline;
    std::vector<std::string> candidates;
    std::vector<float> predicted;  // by new candidate, or 0; those timed again come after
    int64_t trials = 0;            // new schedules, among which the baseline may be
    std::string rematch;           // the task's confirmed schedule, if it is among the candidates
    v1::BatchRequest request;      // once it is sent
  };

  struct Gain {
    double when;
    const Task* task;
    double speedup;
  };

  int64_t TrialsLeft() const;
  // Trials to keep for the tasks that have none, so that a limit does not pass them by.
  int64_t TrialsReserved() const;
  // First those that were never timed, the heaviest first. Then the time is shared in
  // proportion to their times in the model.
  std::vector<Task*> ByPriority() const;
  absl::StatusOr<std::optional<Batch>> BatchFor(Task& task, double model_seconds, double elapsed);
  absl::StatusOr<Batch> ProposeBatch(Task& task, size_t count, double elapsed);
  // A batch of what must be timed again before the task stops.
  std::optional<Batch> RetimingBatch(Task& task) const;
  absl::Status Stop(Task& task, const std::string& reason);
  void Release(const Task& task) const;
  void Finish(const Batch& batch);
  void Count(const Batch& batch, const v1::MeasureResult& result);
  // Confirms the faster of the two, and takes back the part of a gain that did not hold.
  void SettleRematch(const Batch& batch, double claimed_lead);
  void Calibrate();

  Tasks& tasks_;
  Learner& learner_;
  Cache& cache_;
  const TuneOptions& options_;
  v1::TuneSummary& summary_;
  std::mt19937_64 random_;
  std::map<int64_t, Batch> batches_;  // outstanding, by request id
  int64_t next_id_ = 1;
  double cycle_seconds_ = 1 / 3e9;
  ServerLoad load_;
  double training_seconds_ = 0;
  double searched_seconds_ = 0;
  std::vector<Gain> gains_;
};

}  // namespace hone
