#include "bench/tables/replay.h"

#include "base/status_macros.h"
#include "compiler/backends.h"
#include "tuner/search.h"

namespace hone {
namespace {

// About what a real batch takes, which sets the ration for training and ranking.
constexpr double kBatchSeconds = 1;

// Any entry is a neighbour of any other, so an evolution soon ranks them all.
class TableSpace : public Space {
 public:
  TableSpace(std::unique_ptr<Space> whole, const Timings& timings) : whole_(std::move(whole)) {
    for (const auto& [schedule, seconds] : timings) entries_.push_back(schedule);
  }

  std::vector<std::string> Seeds() const override { return whole_->Seeds(); }
  std::string Sample(std::mt19937_64& random) const override {
    return entries_[random() % entries_.size()];
  }
  std::string Neighbour(const std::string& /*schedule*/, Reach /*reach*/,
                        std::mt19937_64& random) const override {
    return Sample(random);
  }
  std::optional<std::string> Adapt(const std::string& foreign) const override {
    const std::optional<std::string> adapted = whole_->Adapt(foreign);
    return adapted && std::ranges::count(entries_, *adapted) > 0 ? adapted : std::nullopt;
  }
  absl::StatusOr<Features> FeaturesOf(const std::string& schedule) const override {
    return whole_->FeaturesOf(schedule);
  }

 private:
  std::unique_ptr<Space> whole_;
  std::vector<std::string> entries_;
};

}  // namespace

absl::StatusOr<Replay> Replay::Create(const TableFlags& flags) {
  Replay replay;
  HONE_ASSIGN_OR_RETURN(replay.device_, flags.device.Describe());
  HONE_ASSIGN_OR_RETURN(replay.backend_, BackendFor(replay.device_.device_class()));
  HONE_ASSIGN_OR_RETURN(const LoadedModel loaded, LoadModel(flags.model, flags.model_flags));
  HONE_ASSIGN_OR_RETURN(Cache table, OpenCache(flags.table, false));
  HONE_ASSIGN_OR_RETURN(replay.tasks_,
                        MakeTasks(loaded.model.plan, *replay.backend_, replay.device_, table));
  std::erase_if(replay.tasks_, [](const auto& task) {
    return task->state.FindTimed(task->seeds.front().text) == nullptr;
  });
  if (replay.tasks_.empty()) {
    return absl::NotFoundError(flags.table + ": it has no timings of this model on this device");
  }
  for (const auto& task : replay.tasks_) {
    Timings& timings = replay.tables_[task->key.subgraph];
    for (const v1::Trial* trial : task->state.FastestFirst()) {
      timings[trial->schedule()] = trial->seconds();
    }
    std::erase_if(task->seeds, [&](const Candidate& seed) { return !timings.contains(seed.text); });
    task->space = std::make_unique<TableSpace>(std::move(task->space), timings);
  }
  return replay;
}

absl::Status Replay::Run(Tasks& one, Cache& cache, const CostModel& pretrained, TuneOptions options,
                         const std::vector<std::string>& known) {
  Task& task = *one.front();
  task.state = {};
  task.measured.clear();
  task.confirmed.clear();
  task.spare_candidates.clear();
  task.report.clear_trials();
  task.report.clear_search_seconds();
  task.report.clear_stop_reason();
  options.early_stopping = false;
  HONE_ASSIGN_OR_RETURN(const int64_t last,
                        cache.database().QueryInteger("SELECT max(id) FROM searches"));
  HONE_ASSIGN_OR_RETURN(Learner learner, Learner::Create(cache, *backend_, device_, pretrained));
  for (const std::string& schedule : known) {
    v1::MeasureRequest request;
    (*request.mutable_batch() = task.request).set_baseline(schedule);
    HONE_RETURN_IF_ERROR(cache.Record(task.key, Look(request).batch()));
  }
  v1::TuneSummary summary;
  Search search(one, learner, cache, options, summary);
  for (double now = 0;; now += kBatchSeconds) {
    HONE_ASSIGN_OR_RETURN(const std::optional<v1::MeasureRequest> request, search.NextRequest(now));
    if (!request) break;
    HONE_RETURN_IF_ERROR(search.Accept(Look(*request), now));
  }
  return cache.database().Execute("DELETE FROM searches WHERE id > ?", {last});
}

v1::MeasureResult Replay::Look(const v1::MeasureRequest& request) const {
  const Timings& timings = tables_.at(request.batch().subgraph());
  v1::MeasureResult result;
  result.set_id(request.id());
  const auto answer = [&](v1::Trial* trial, const std::string& schedule) {
    trial->set_schedule(schedule);
    trial->set_outcome(v1::Trial::OUTCOME_OK);
    trial->set_seconds(timings.at(schedule));
  };
  answer(result.mutable_batch()->mutable_baseline(), request.batch().baseline());
  for (const std::string& schedule : request.batch().candidates()) {
    answer(result.mutable_batch()->add_trials(), schedule);
  }
  return result;
}

}  // namespace hone
