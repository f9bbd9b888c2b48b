#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "bench/tables/replay.h"
#include "store/tuning_log.h"
#include "tuner/learner.h"

namespace hone {
namespace {

constexpr std::array kCheckpoints = {4, 8, 16, 32};
using Regrets = std::array<double, kCheckpoints.size()>;

// The first `known` times cost no trial.
void AddRegrets(const std::vector<double>& in_order, int64_t known, double best, double weight,
                Regrets& sums) {
  for (size_t i = 0; i < sums.size(); ++i) {
    const auto end =
        in_order.begin() + std::min<int64_t>(known + kCheckpoints[i], std::ssize(in_order));
    sums[i] += weight * (*std::min_element(in_order.begin(), end) / best - 1);
  }
}

// Spearman's, between the model's scores and the table's times.
double RankCorrelation(const Task& task, const Timings& timings, const CostModel& model) {
  std::vector<Candidate> entries;
  for (const auto& [schedule, seconds] : timings) entries.push_back(*task.CandidateOf(schedule));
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
absl::StatusOr<Cache> WarmCache(const std::string& path, const Replay& replay,
                                const CostModel& pretrained) {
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
  HONE_ASSIGN_OR_RETURN(Learner learner,
                        Learner::Create(warm, replay.backend(), replay.device(), pretrained));
  HONE_RETURN_IF_ERROR(learner.Save());
  return warm;
}

struct Contender {
  std::string name;
  std::optional<Cache> cache;  // none for random search
  CostModel pretrained;
};

// A subgraph that was tuned before goes on from its default and its best schedule. Its other trials
// are removed, since the table lacks them.
absl::StatusOr<std::vector<std::string>> TakeAnswer(Contender& contender, const Task& task,
                                                    const Timings& timings) {
  std::vector<std::string> known;
  if (!contender.cache) return known;
  HONE_ASSIGN_OR_RETURN(const std::string answer, CachedAnswer(*contender.cache, task.key));
  if (answer.empty()) return known;
  HONE_ASSIGN_OR_RETURN(const int64_t search, contender.cache->EnsureSearch(task.key));
  HONE_RETURN_IF_ERROR(
      contender.cache->database().Execute("DELETE FROM searches WHERE id = ?", {search}));
  for (const std::string& schedule : std::set{task.seeds.front().text, answer}) {
    if (timings.contains(schedule)) known.push_back(schedule);
  }
  return known;
}

absl::StatusOr<Regrets> MeanRegrets(Contender& contender, Replay& replay, Tasks& one,
                                    int64_t seeds) {
  const Task& task = *one.front();
  const Timings& timings = replay.timings(task);
  std::vector<double> all;
  for (const auto& [schedule, seconds] : timings) all.push_back(seconds);
  const double best = std::ranges::min(all);
  Regrets regrets{};
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> known, TakeAnswer(contender, task, timings));
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    std::vector<double> in_order = all;
    std::ranges::shuffle(in_order,
                         std::mt19937_64(seed + std::hash<std::string>()(task.key.subgraph)));
    // Every search times the default first.
    std::iter_swap(in_order.begin(),
                   std::ranges::find(in_order, timings.at(task.seeds.front().text)));
    if (contender.cache) {
      const TuneOptions options{.trials = kCheckpoints.back(), .seed = seed};
      HONE_RETURN_IF_ERROR(replay.Run(one, *contender.cache, contender.pretrained, options, known));
      in_order.clear();
      for (const v1::Trial& trial : task.state.trials) {
        in_order.push_back(timings.at(trial.schedule()));
      }
    }
    AddRegrets(in_order, std::ssize(known), best, 1.0 / static_cast<double>(seeds), regrets);
  }
  return regrets;
}

absl::StatusOr<Json> Contend(std::span<Contender> contenders, Replay& replay, Tasks& one,
                             int64_t seeds) {
  const Task& task = *one.front();
  Json row = {{"key", task.key.subgraph_key},
              {"label", task.report.label()},
              {"family", task.key.family},
              {"extents", task.key.extents},
              {"schedules", replay.timings(task).size()}};
  for (Contender& contender : contenders) {
    HONE_ASSIGN_OR_RETURN(row["regrets"][contender.name],
                          MeanRegrets(contender, replay, one, seeds));
    if (!contender.cache) continue;
    HONE_ASSIGN_OR_RETURN(const CostModel model,
                          LoadCostModel(*contender.cache, replay.device(), contender.pretrained));
    row["correlation"][contender.name] = RankCorrelation(task, replay.timings(task), model);
  }
  return row;
}

void PrintMeans(std::span<const Contender> contenders, const Json& rows) {
  const auto mean = [&](const std::string& path) {
    double sum = 0;
    for (const Json& row : rows) sum += row[Json::json_pointer(path)].get<double>();
    return sum / static_cast<double>(rows.size());
  };
  PrintLine(absl::StrCat("Mean regret over ", Counted(std::ssize(rows), "subgraph"), ", after"));
  Table table({"search", ">4 trials", ">8", ">16", ">32", ">rank correlation"});
  for (const Contender& contender : contenders) {
    std::vector<std::string> cells = {contender.name};
    for (size_t i = 0; i < kCheckpoints.size(); ++i) {
      const double regret = mean(absl::StrCat("/regrets/", contender.name, "/", i));
      cells.push_back(absl::StrFormat("%.2f%%", 100 * regret));
    }
    if (contender.cache)
      cells.push_back(absl::StrFormat("%.2f", mean("/correlation/" + contender.name)));
    table.AddRow(cells);
  }
  table.Print();
}

}  // namespace

absl::Status ReplaySearch(const TableFlags& flags) {
  HONE_ASSIGN_OR_RETURN(Replay replay, Replay::Create(flags));
  HONE_ASSIGN_OR_RETURN(const CostModel pretrained, flags.Pretrained(replay.backend()));
  std::vector<Contender> contenders;
  contenders.push_back({"random"});
  contenders.push_back({"cold"});
  HONE_ASSIGN_OR_RETURN(contenders.back().cache, Cache::Open(":memory:"));
  contenders.push_back({.name = "pretrained", .pretrained = pretrained.Untrained()});
  HONE_ASSIGN_OR_RETURN(contenders.back().cache, Cache::Open(":memory:"));
  if (!flags.earlier.empty()) {
    contenders.push_back({.name = "warm", .pretrained = pretrained.Untrained()});
    HONE_ASSIGN_OR_RETURN(contenders.back().cache, WarmCache(flags.earlier, replay, pretrained));
  }
  Json rows = Json::array();
  for (auto& task : replay.tasks()) {
    // Any search exhausts a small table.
    if (replay.timings(*task).size() <= kCheckpoints.back()) continue;
    Tasks one;
    one.push_back(std::move(task));
    HONE_ASSIGN_OR_RETURN(rows.emplace_back(),
                          Contend(contenders, replay, one, flags.seeds.value_or(20)));
  }
  if (rows.empty()) return absl::NotFoundError("no subgraph has over 32 timed schedules");
  flags.json ? PrintJson({{"trials", kCheckpoints}, {"subgraphs", rows}})
             : PrintMeans(contenders, rows);
  return absl::OkStatus();
}

}  // namespace hone
