#include "tuner/choose.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/usable_cores.h"
#include "tuner/learner.h"
#include "tuner/proposer.h"

namespace hone {
namespace {

// An unmeasured schedule must be predicted to beat the default by this share.
constexpr float kPredictionMargin = 0.02F;
// A smaller task has too little to gain for the hundredths of a second that evolution takes.
constexpr double kCyclesWorthEvolving = 3e5;
constexpr size_t kFavourites = 64;

v1::Choice ChoiceOf(const std::string& schedule, v1::Choice::Source source) {
  v1::Choice choice;
  choice.set_schedule(schedule);
  choice.set_source(source);
  return choice;
}

}  // namespace

absl::StatusOr<v1::Choice> Choose(const Task& task, const CostModel& model, Cache& cache) {
  if (!task.state.chosen.empty()) return ChoiceOf(task.state.chosen, v1::Choice::SOURCE_TUNED);
  if (const v1::Trial* best = task.state.Fastest()) {
    return ChoiceOf(best->schedule(), v1::Choice::SOURCE_TUNED);
  }
  // Whatever was tried has failed.
  const auto untried = std::ranges::find_if(
      task.seeds, [&](const Candidate& seed) { return !task.IsTried(seed.text); });
  const Candidate& baseline = untried == task.seeds.end() ? task.seeds.front() : *untried;
  HONE_ASSIGN_OR_RETURN(std::vector<Candidate> candidates, task.WarmStarts(cache));
  if (model.is_trusted() &&
      task.report.calls_per_request() * std::exp(baseline.features.prior) > kCyclesWorthEvolving) {
    std::mt19937_64 random(0);  // NOLINT(cert-msc32-c,cert-msc51-cpp): builds are repeatable.
    const ProposalOptions options{.count = kFavourites, .seconds = INFINITY, .generations = 4};
    for (Candidate& favourite : Propose(task, model, options, random).batch) {
      // Algorithms trade multiplications for weights, at a rate that differs among machines.
      if (favourite.features.family == baseline.features.family) {
        candidates.push_back(std::move(favourite));
      }
    }
  }
  std::erase_if(candidates,
                [&](const Candidate& candidate) { return task.IsTried(candidate.text); });
  candidates.insert(candidates.begin(), baseline);
  Score(model, candidates);
  candidates.front().score -= kPredictionMargin;
  const auto best = std::ranges::min_element(candidates, {}, &Candidate::score);
  return ChoiceOf(best->text, best == candidates.begin() ? v1::Choice::SOURCE_DEFAULT
                                                         : v1::Choice::SOURCE_PREDICTED);
}

absl::StatusOr<std::vector<v1::Choice>> ChooseSchedules(const v1::Plan& plan,
                                                        const Backend& backend,
                                                        const v1::Device& device, Cache& cache) {
  HONE_ASSIGN_OR_RETURN(const Tasks tasks,
                        MakeTasks(plan, backend, device, cache, Purpose::kBuild));
  HONE_ASSIGN_OR_RETURN(const CostModel model,
                        LoadCostModel(cache, device, CostModel(backend.feature_set())));
  std::vector<v1::Choice> choices(tasks.size());
  HONE_RETURN_IF_ERROR(
      ParallelFor(std::ssize(tasks), UsableCores(), [&](int64_t i) -> absl::Status {
        HONE_ASSIGN_OR_RETURN(choices[i], Choose(*tasks[i], model, cache));
        return absl::OkStatus();
      }));
  return choices;
}

std::vector<v1::Choice> ChoicesOf(const v1::TuneSummary& summary) {
  std::vector<v1::Choice> choices;
  for (const auto& subgraph : summary.subgraphs()) choices.push_back(subgraph.choice());
  return choices;
}

}  // namespace hone
