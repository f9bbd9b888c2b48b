#include "bench/tables/replay.h"

#include "absl/strings/numbers.h"
#include "base/status_macros.h"
#include "tuner/search.h"

namespace hone {

absl::StatusOr<Replay> Replay::Create(const TableFlags& flags, bool keep_default) {
  Replay replay;
  HONE_ASSIGN_OR_RETURN(replay.device_, flags.device.Describe());
  HONE_ASSIGN_OR_RETURN(const LoadedModel loaded, LoadModel(flags.model, flags.shapes));
  HONE_ASSIGN_OR_RETURN(Cache table, OpenCache(flags.table, false));
  HONE_ASSIGN_OR_RETURN(const std::optional<std::string> roofline, table.GetDerived("roofline"));
  replay.device_.mutable_roofline()->ParseFromString(roofline.value_or(""));
  HONE_ASSIGN_OR_RETURN(replay.tasks_, MakeTasks(loaded.model.plan, replay.device_, table));
  std::erase_if(replay.tasks_, [](const auto& task) {
    return task->state.FindTimed(task->seeds.front().text) == nullptr;
  });
  if (replay.tasks_.empty()) {
    return absl::NotFoundError(flags.table + ": it has no timings of this model on this device");
  }
  for (const auto& task : replay.tasks_)
    HONE_RETURN_IF_ERROR(replay.AddTable(*task, table, keep_default));
  return replay;
}

absl::Status Replay::AddTable(Task& task, Cache& table, bool keep_default) {
  SubgraphTable& added = tables_[task.key.subgraph];
  HONE_ASSIGN_OR_RETURN(const std::optional<std::string> cost,
                        table.GetDerived(TrialCostName(task.key)));
  if (!absl::SimpleAtod(cost.value_or(""), &added.trial_seconds)) {
    added.trial_seconds = task.Progress(0).seconds_per_trial;
  }
  std::map<std::string, Candidate>& candidates = task.table.emplace();
  for (const v1::Trial& trial : task.state.trials) {
    const bool is_default = trial.schedule() == task.seeds.front().text;
    if (is_default) added.default_seconds = trial.seconds();
    if (!IsOk(trial) || (is_default && !keep_default)) continue;
    added.timings[trial.schedule()] = trial.seconds();
    candidates[trial.schedule()] = task.measured.at(trial.schedule()).value_or(Candidate());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Replay::Point>> Replay::Run(Tasks& some, Cache& cache,
                                                       const CostModel& foundation,
                                                       TuneOptions options,
                                                       const std::vector<std::string>& known) {
  for (const auto& task : some) {
    task->state = {};
    task->measured.clear();
    task->champion.clear();
    task->runners_up.clear();
    task->prospect.reset();
    task->report.clear_trials();
    task->report.clear_search_seconds();
    task->report.clear_stop_reason();
  }
  options.strategy.early_stopping = false;
  HONE_ASSIGN_OR_RETURN(const int64_t last,
                        cache.database().QueryInteger("SELECT max(id) FROM searches"));
  HONE_ASSIGN_OR_RETURN(Learner learner, Learner::Create(cache, device_, foundation));
  for (const std::string& schedule : known) {
    v1::MeasureRequest request;
    (*request.mutable_batch() = some.front()->request).set_baseline(schedule);
    HONE_RETURN_IF_ERROR(cache.Record(some.front()->key, Look(request).batch()));
  }
  v1::TuneSummary summary;
  Search search(some, learner, cache, options, summary);
  // The search's own curve would hold estimates for the tasks that it has not reached.
  std::vector<Point> curve = {{0, Latency(some)}};
  for (double now = 0; absl::Seconds(now) < options.budget.value_or(absl::InfiniteDuration());) {
    HONE_ASSIGN_OR_RETURN(const std::optional<v1::MeasureRequest> request, search.NextRequest(now));
    if (!request) break;
    const v1::MeasureResult result = Look(*request);
    now += result.device_seconds();
    HONE_RETURN_IF_ERROR(search.Accept(result, now));
    curve.push_back({now, Latency(some)});
  }
  HONE_RETURN_IF_ERROR(cache.database().Execute("DELETE FROM searches WHERE id > ?", {last}));
  return curve;
}

double Replay::Latency(const Tasks& some) const {
  double seconds = 0;
  for (const auto& task : some) {
    const SubgraphTable& table = tables_.at(task->key.subgraph);
    const v1::Trial* best = task->state.Fastest();
    seconds += task->report.calls_per_request() *
               (best != nullptr ? table.timings.at(best->schedule()) : table.default_seconds);
  }
  return seconds;
}

v1::MeasureResult Replay::Look(const v1::MeasureRequest& request) const {
  const SubgraphTable& table = tables_.at(request.batch().subgraph());
  v1::MeasureResult result;
  result.set_id(request.id());
  const auto answer = [&](v1::Trial* trial, const std::string& schedule) {
    trial->set_schedule(schedule);
    trial->set_outcome(v1::Trial::OUTCOME_OK);
    trial->set_seconds(table.timings.at(schedule));
    result.set_device_seconds(result.device_seconds() + table.trial_seconds);
  };
  answer(result.mutable_batch()->mutable_baseline(), request.batch().baseline());
  for (const std::string& schedule : request.batch().candidates()) {
    answer(result.mutable_batch()->add_trials(), schedule);
  }
  return result;
}

}  // namespace hone
