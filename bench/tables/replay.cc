#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "bench/tables/tables.h"
#include "tuner/search.h"
#include "tuner/tuning_log.h"

namespace hone {
namespace {

constexpr std::array kCheckpoints = {4, 8, 16, 32};
using Regrets = std::array<double, kCheckpoints.size()>;
using Timings = std::map<std::string, double>;  // by schedule

// What a replayed trial costs: a compilation, and some runs.
double TrialSeconds(double seconds) { return 0.02 + 5 * seconds; }

// Runs the product's search, with the table in place of a device.
class Replay {
 public:
  static absl::StatusOr<std::unique_ptr<Replay>> Create(const TableFlags& flags,
                                                        bool keep_default) {
    auto replay = std::make_unique<Replay>();
    HONE_ASSIGN_OR_RETURN(replay->device, flags.device.Describe());
    HONE_ASSIGN_OR_RETURN(const LoadedModel loaded, LoadModel(flags.model, flags.shapes));
    HONE_ASSIGN_OR_RETURN(Cache table, OpenCache(flags.table, false));
    HONE_ASSIGN_OR_RETURN(const std::optional<std::string> roofline, table.GetDerived("roofline"));
    replay->device.mutable_roofline()->ParseFromString(roofline.value_or(""));
    HONE_ASSIGN_OR_RETURN(replay->tasks, MakeTasks(loaded.model.plan, replay->device, table));
    std::erase_if(replay->tasks, [](const auto& task) { return task->state.Fastest() == nullptr; });
    if (replay->tasks.empty()) {
      return absl::NotFoundError(flags.table + ": it has no timings of this model on this device");
    }
    for (const auto& task : replay->tasks) {
      for (const v1::Trial& trial : task->state.trials) {
        if (!IsOk(trial) || (!keep_default && trial.schedule() == task->seeds.front().text))
          continue;
        replay->timings[task->key.subgraph][trial.schedule()] = trial.seconds();
        replay->schedules_[task->key.subgraph_key].push_back(*ParseSchedule(trial.schedule()));
      }
    }
    return replay;
  }

  // Leaves the trials in the tasks' states, and the cache as it was.
  absl::StatusOr<v1::TuneSummary> Run(Tasks& some, Cache& cache, TuneOptions options,
                                      double seconds) {
    for (const auto& task : some) {
      task->measured.clear();
      task->report.clear_trials();
      task->report.clear_search_seconds();
      task->report.clear_stop_reason();
      task->state = {};
    }
    options.strategy.early_stopping = false;
    options.strategy.table = [&](const std::string& key) { return schedules_[key]; };
    HONE_ASSIGN_OR_RETURN(const int64_t last,
                          cache.database().QueryInteger("SELECT max(id) FROM searches"));
    HONE_ASSIGN_OR_RETURN(Learner learner, Learner::Create(cache, device));
    v1::TuneSummary summary;
    Search search(some, learner, cache, options, summary);
    for (double now = 0; now < seconds;) {
      HONE_ASSIGN_OR_RETURN(const std::optional<v1::MeasureRequest> request,
                            search.NextRequest(now));
      if (!request) break;
      const v1::MeasureResult result = Look(*request);
      now += result.device_seconds();
      HONE_RETURN_IF_ERROR(search.Accept(result, now));
      // The search's own curve would hold estimates for the tasks that it has not reached.
      v1::TuneSummary::Point& point = *summary.add_curve();
      point.set_search_seconds(now);
      point.set_model_seconds(Latency(some));
    }
    HONE_RETURN_IF_ERROR(cache.database().Execute("DELETE FROM searches WHERE id > ?", {last}));
    return summary;
  }

  double Latency(const Tasks& some) {
    double seconds = 0;
    for (const auto& task : some) {
      const v1::Trial* best = task->state.Fastest();
      const std::string& schedule = best != nullptr ? best->schedule() : task->seeds.front().text;
      seconds += task->report.count() * timings[task->key.subgraph][schedule];
    }
    return seconds;
  }

  v1::Device device;
  Tasks tasks;
  std::map<std::string, Timings> timings;  // by subgraph

 private:
  v1::MeasureResult Look(const v1::MeasureRequest& request) {
    v1::MeasureResult result;
    result.set_id(request.id());
    const auto answer = [&](v1::Trial* trial, const std::string& schedule) {
      trial->set_schedule(schedule);
      trial->set_outcome(v1::Trial::OUTCOME_OK);
      trial->set_seconds(timings.at(request.batch().subgraph()).at(schedule));
      result.set_device_seconds(result.device_seconds() + TrialSeconds(trial->seconds()));
    };
    answer(result.mutable_batch()->mutable_anchor(), request.batch().anchor());
    for (const std::string& schedule : request.batch().candidates()) {
      answer(result.mutable_batch()->add_trials(), schedule);
    }
    return result;
  }

  std::map<std::string, std::vector<Schedule>> schedules_;  // by subgraph key
};

void AddRegrets(const std::vector<double>& in_order, double best, double weight, Regrets& sums) {
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto end = in_order.begin() + std::min<int64_t>(kCheckpoints[i], std::ssize(in_order));
    sums[i] += weight * (*std::min_element(in_order.begin(), end) / best - 1);
  }
}

// Spearman's, between the model's scores and the table's times.
double RankCorrelation(const Task& task, const Timings& timings, const CostModel& model) {
  std::vector<Candidate> entries;
  for (const auto& [schedule, seconds] : timings)
    entries.push_back(task.CandidateOf(schedule).value());
  Score(model, entries);
  std::ranges::sort(entries, {}, &Candidate::score);
  std::vector<int> by_time(entries.size());
  std::iota(by_time.begin(), by_time.end(), 0);
  std::ranges::sort(by_time, {}, [&](int i) { return timings.at(entries[i].text); });
  double squares = 0;
  for (int rank = 0; rank < by_time.size(); ++rank) squares += std::pow(by_time[rank] - rank, 2);
  const auto count = static_cast<double>(entries.size());
  return 1 - 6 * squares / (count * (count * count - 1));
}

// A private copy of what was tuned before, with a model that has learnt from it.
absl::StatusOr<Cache> WarmCache(const std::string& path, const v1::Device& device) {
  HONE_ASSIGN_OR_RETURN(Cache earlier, OpenCache(path, false));
  std::vector<v1::TrialRecord> records;
  HONE_RETURN_IF_ERROR(ExportTrials(earlier, false, [&](const v1::TrialRecord& record) {
    records.push_back(record);
    return absl::OkStatus();
  }));
  HONE_ASSIGN_OR_RETURN(Cache warm, Cache::Open(":memory:"));
  size_t next = 0;
  HONE_RETURN_IF_ERROR(ImportTrials(warm, [&]() -> std::optional<v1::TrialRecord> {
                         if (next == records.size()) return std::nullopt;
                         return records[next++];
                       }).status());
  HONE_ASSIGN_OR_RETURN(Learner learner, Learner::Create(warm, device));
  HONE_RETURN_IF_ERROR(learner.Save());
  return warm;
}

struct Contender {
  std::string name;
  std::optional<Cache> cache;  // none for random search
  Regrets regrets{};
  double correlation = 0;
};

absl::Status Contend(Contender& contender, Replay& replay, Tasks& one, int64_t seeds) {
  const Task& task = *one.front();
  const Timings& timings = replay.timings[task.key.subgraph];
  std::vector<double> all;
  for (const auto& [schedule, seconds] : timings) all.push_back(seconds);
  const double best = std::ranges::min(all);
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    std::vector<double> in_order = all;
    std::ranges::shuffle(in_order,
                         std::mt19937_64(seed + std::hash<std::string>()(task.key.subgraph)));
    if (contender.cache) {
      HONE_RETURN_IF_ERROR(
          replay.Run(one, *contender.cache, {.trials = kCheckpoints.back(), .seed = seed}, INFINITY)
              .status());
      in_order.clear();
      for (const v1::Trial& trial : task.state.trials)
        in_order.push_back(timings.at(trial.schedule()));
    }
    AddRegrets(in_order, best, 1.0 / static_cast<double>(seeds), contender.regrets);
  }
  if (!contender.cache) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const CostModel model, LoadCostModel(*contender.cache, replay.device));
  contender.correlation += RankCorrelation(task, timings, model);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReplaySearch(const TableFlags& flags) {
  HONE_ASSIGN_OR_RETURN(const auto replay, Replay::Create(flags, flags.keep_default));
  std::vector<Contender> contenders(flags.earlier.empty() ? 2 : 3);
  contenders[0].name = "random";
  contenders[1].name = "cold";
  HONE_ASSIGN_OR_RETURN(contenders[1].cache, Cache::Open(":memory:"));
  if (!flags.earlier.empty()) {
    contenders[2].name = "warm";
    HONE_ASSIGN_OR_RETURN(contenders[2].cache, WarmCache(flags.earlier, replay->device));
  }
  int subgraphs = 0;
  for (auto& task : replay->tasks) {
    // Any search exhausts a small table, and a subgraph that was seen needs no search.
    HONE_ASSIGN_OR_RETURN(const SearchState seen, contenders.back().cache->Load(task->key));
    if (replay->timings[task->key.subgraph].size() <= kCheckpoints.back() || !seen.trials.empty())
      continue;
    ++subgraphs;
    Tasks one;
    one.push_back(std::move(task));
    for (Contender& contender : contenders) {
      HONE_RETURN_IF_ERROR(Contend(contender, *replay, one, flags.seeds.value_or(20)));
    }
  }
  if (subgraphs == 0) return absl::NotFoundError("no unseen subgraph has over 32 timed schedules");
  PrintLine(absl::StrCat("Mean regret over ", Counted(subgraphs, "unseen subgraph"), ", after"));
  Table table({"search", ">4 trials", ">8", ">16", ">32", ">rank correlation"});
  for (const Contender& contender : contenders) {
    std::vector<std::string> row = {contender.name};
    for (const double sum : contender.regrets)
      row.push_back(absl::StrFormat("%.2f%%", 100 * sum / subgraphs));
    if (contender.cache) row.push_back(absl::StrFormat("%.2f", contender.correlation / subgraphs));
    table.AddRow(row);
  }
  table.Print();
  return absl::OkStatus();
}

absl::Status ReplayAllocation(const TableFlags& flags) {
  constexpr int kSteps = 50;
  HONE_ASSIGN_OR_RETURN(const auto replay, Replay::Create(flags, true));
  HONE_ASSIGN_OR_RETURN(Cache cache, Cache::Open(":memory:"));
  double horizon = 0;  // half of what it takes to time the whole table
  for (const auto& [subgraph, timings] : replay->timings) {
    for (const auto& [schedule, seconds] : timings) horizon += TrialSeconds(seconds) / 2;
  }
  for (const auto& task : replay->tasks) task->state = {};
  const double at_start = replay->Latency(replay->tasks);

  const int64_t seeds = flags.seeds.value_or(20);
  std::array<std::array<double, kSteps + 1>, 2> mean{};  // even, then by gain
  for (uint64_t run = 0; run < 2 * seeds; ++run) {
    TuneOptions options{.budget = absl::Seconds(horizon), .seed = run / 2};
    if (run % 2 == 0) options.strategy.allocation = Strategy::Allocation::kEven;
    HONE_ASSIGN_OR_RETURN(const v1::TuneSummary summary,
                          replay->Run(replay->tasks, cache, options, horizon));
    for (int step = 0; step <= kSteps; ++step) {
      double latency = at_start;
      for (const auto& point : summary.curve()) {
        if (point.search_seconds() <= horizon * step / kSteps) latency = point.model_seconds();
      }
      mean[run % 2][step] += latency / static_cast<double>(seeds);
    }
  }
  Table table({">search", ">even split", ">by gain", ">by gain matches the even split after"});
  for (int step = 0; step <= kSteps; step += kSteps / 10) {
    const auto reached =
        std::ranges::find_if(mean[1], [&](double x) { return x <= mean[0][step]; });
    const double when = horizon * static_cast<double>(reached - mean[1].begin()) / kSteps;
    table.AddRow({absl::StrFormat("%.1f s", horizon * step / kSteps),
                  absl::StrFormat("%.3f ms", 1e3 * mean[0][step]),
                  absl::StrFormat("%.3f ms", 1e3 * mean[1][step]),
                  reached == mean[1].end() ? "never" : absl::StrFormat("%.1f s", when)});
  }
  table.Print();
  return absl::OkStatus();
}

}  // namespace hone
