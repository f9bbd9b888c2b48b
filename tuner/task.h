#pragma once

#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "costmodel/cost_model.h"
#include "hone/v1/plan.pb.h"
#include "hone/v1/tuning.pb.h"
#include "store/cache.h"
#include "tuner/stopping.h"
#include "tuner/working_set.h"

namespace hone {

struct Candidate {
  std::string text;
  Features features;
  float score = 0;  // the cost model's; lower is faster
};

// One distinct subgraph of a plan, with all that a run knows of it.
struct Task {
  Task(const Subgraph& subgraph, const Backend& backend, const v1::Device& device);

  // Nothing if the text is not a valid schedule here.
  std::optional<Candidate> CandidateOf(const std::string& text) const;
  // Of a trial in the state that succeeded.
  uint64_t StructureOf(const v1::Trial& trial) const {
    return measured.at(trial.schedule())->features.structure;
  }
  // The nearest schedules in the cache, made to fit.
  absl::StatusOr<std::vector<Candidate>> WarmStarts(Cache& cache) const;

  // Takes in what the cache holds now, from this run or from any other.
  absl::Status Refresh(Cache& cache);
  bool IsTried(const std::string& schedule) const {
    return measured.contains(schedule) || pending.contains(schedule) ||
           working_set.Dropped(schedule);
  }
  // Whether the fastest schedule's lead over the confirmed one has been seen only once.
  bool OwesRematch() const;
  TrainingGroup Group() const;
  // `cycle_seconds` turns the prior's cycles into time, for a task that was never timed.
  TaskProgress Progress(double cycle_seconds) const;

  SearchKey key;
  std::unique_ptr<Space> space;
  Workload workload;
  std::vector<Candidate> seeds;  // the default first
  double roofline_seconds = 0;
  v1::BatchRequest request;  // the fields that all its batches share

  SearchState state;  // a stored schedule that is not valid here shows as rejected
  WorkingSet working_set;
  std::unordered_map<std::string, std::optional<Candidate>> measured;  // the state's trials
  std::set<std::string> pending;
  std::set<std::string> timed_again;
  // The last best schedule whose lead a second batch bore out, or the one that this run began with.
  std::string confirmed;
  size_t patience_from = 0;                 // trials before this one do not count as stale
  std::vector<Candidate> spare_candidates;  // of the last proposal
  int batches_out = 0;
  bool has_unlearned_trials = false;  // trials that the learner has not seen
  v1::TuneSummary::Subgraph report;   // it has a stop reason once its search is over
};

using Tasks = std::vector<std::unique_ptr<Task>>;

// Seeds are slow to find, so for a build only tasks that were never timed get them. A search
// keeps only a working set of each task's trials in memory.
enum class Purpose : uint8_t { kSearch, kKeepAllTrials, kBuild };

// By task of the plan, refreshed.
absl::StatusOr<Tasks> MakeTasks(const v1::Plan& plan, const Backend& backend,
                                const v1::Device& device, Cache& cache,
                                Purpose purpose = Purpose::kKeepAllTrials);

int64_t WeightBytes(const v1::Plan& plan);

// Sets the scores.
void Score(const CostModel& model, std::vector<Candidate>& candidates);

}  // namespace hone
