#include "tuner/build.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "costmodel/pretrained.h"
#include "store/device_class.h"
#include "store/schedules_file.h"
#include "tuner/choose.h"
#include "tuner/learner.h"
#include "tuner/proposer.h"

namespace hone {
namespace {

// An unmeasured schedule must be predicted to beat the default by this share.
constexpr float kPredictionMargin = 0.02F;
// A smaller task has too little to gain for the hundredths of a second that evolution takes.
constexpr double kCyclesWorthEvolving = 3e5;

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
  const Candidate& standard = untried == task.seeds.end() ? task.seeds.front() : *untried;
  HONE_ASSIGN_OR_RETURN(std::vector<Candidate> rivals, task.WarmStarts(cache));
  std::erase_if(rivals, [&](const Candidate& rival) { return task.IsTried(rival.text); });
  if (PretrainingCovers(task.space.target()) &&
      task.report.calls_per_request() * std::exp(standard.features.prior) > kCyclesWorthEvolving) {
    if (std::optional<Candidate> favourite = Favourite(task, model)) rivals.push_back(*favourite);
  }
  rivals.insert(rivals.begin(), standard);
  Score(model, rivals);
  rivals.front().score -= kPredictionMargin;
  const auto best = std::ranges::min_element(rivals, {}, &Candidate::score);
  return ChoiceOf(best->text, best == rivals.begin() ? v1::Choice::SOURCE_DEFAULT
                                                     : v1::Choice::SOURCE_PREDICTED);
}

absl::StatusOr<std::vector<v1::Choice>> ChooseSchedules(const v1::Plan& plan,
                                                        const v1::Device& device, Cache& cache) {
  HONE_ASSIGN_OR_RETURN(const Tasks tasks, MakeTasks(plan, device, cache, Purpose::kBuild));
  HONE_ASSIGN_OR_RETURN(const CostModel model, LoadCostModel(cache, device, PretrainedModel()));
  std::vector<v1::Choice> choices;
  for (const auto& task : tasks) {
    HONE_ASSIGN_OR_RETURN(choices.emplace_back(), Choose(*task, model, cache));
  }
  return choices;
}

std::vector<v1::Choice> ChoicesOf(const v1::TuneSummary& summary) {
  std::vector<v1::Choice> choices;
  for (const auto& subgraph : summary.subgraphs()) choices.push_back(subgraph.choice());
  return choices;
}

absl::Status BuildWithChoices(Model model, std::span<const v1::Choice> choices,
                              const v1::DeviceClass& device_class, LibraryOptions options,
                              const std::filesystem::path& output) {
  HONE_CHECK(choices.size() == model.plan.tasks_size());
  for (int task = 0; task < model.plan.tasks_size(); ++task) {
    model.plan.mutable_tasks(task)->set_schedule(choices[task].schedule());
    options.schedule_sources.push_back(SourceName(choices[task].source()));
  }
  HONE_ASSIGN_OR_RETURN(options.target, TargetOf(device_class));
  options.threads = device_class.threads();
  return BuildLibrary(model, options, output);
}

}  // namespace hone
