#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "bench/tables/replay.h"

namespace hone {
namespace {

constexpr int kSteps = 400;
// The replays last as long as this many trials of each subgraph, which exhausts no table.
constexpr int kTrialsOfEach = 32;

// The model's seconds after each step of the budget, averaged over the seeds.
absl::StatusOr<std::vector<double>> MeanCurve(Replay& replay, const CostModel& foundation,
                                              TuneOptions options, double budget, int64_t seeds) {
  HONE_ASSIGN_OR_RETURN(Cache cache, Cache::Open(":memory:"));
  std::vector<double> mean(kSteps + 1);
  options.budget = absl::Seconds(budget);
  for (options.seed = 0; options.seed < seeds; ++options.seed) {
    HONE_ASSIGN_OR_RETURN(const std::vector<Replay::Point> curve,
                          replay.Run(replay.tasks(), cache, foundation, options));
    for (int step = 0; step <= kSteps; ++step) {
      const auto after = std::ranges::upper_bound(curve, budget * step / kSteps, {},
                                                  &Replay::Point::search_seconds);
      mean[step] += std::prev(after)->model_seconds / static_cast<double>(seeds);
    }
  }
  return mean;
}

}  // namespace

absl::Status ReplayAllocation(const TableFlags& flags) {
  HONE_ASSIGN_OR_RETURN(Replay replay, Replay::Create(flags, true));
  HONE_ASSIGN_OR_RETURN(const CostModel pretrained, flags.Pretrained());
  double budget = 0;
  for (const auto& task : replay.tasks()) budget += kTrialsOfEach * replay.TrialSeconds(*task);
  const int64_t seeds = flags.seeds.value_or(20);
  const TuneOptions evenly{.strategy = {.allocation = Strategy::Allocation::kEven}};
  HONE_ASSIGN_OR_RETURN(const auto even, MeanCurve(replay, pretrained, evenly, budget, seeds));
  HONE_ASSIGN_OR_RETURN(const auto by_gain, MeanCurve(replay, pretrained, {}, budget, seeds));
  if (flags.json) {
    PrintJson({{"step_seconds", budget / kSteps}, {"even", even}, {"by_gain", by_gain}});
    return absl::OkStatus();
  }
  const auto time_at = [&](int64_t step) {
    return absl::StrFormat("%.1f s", budget * static_cast<double>(step) / kSteps);
  };
  Table table({">search", ">even split", ">by gain", ">by gain matches the even split after"});
  for (int step = 0; step <= kSteps; step += kSteps / 8) {
    const auto reached = std::ranges::find_if(by_gain, [&](double x) { return x <= even[step]; });
    table.AddRow({time_at(step), absl::StrFormat("%.3f ms", 1e3 * even[step]),
                  absl::StrFormat("%.3f ms", 1e3 * by_gain[step]),
                  reached == by_gain.end() ? "never" : time_at(reached - by_gain.begin())});
  }
  table.Print();
  return absl::OkStatus();
}

}  // namespace hone
