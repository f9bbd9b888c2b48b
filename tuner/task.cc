#include "tuner/task.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "base/status_macros.h"
#include "compiler/plan/make_plan.h"
#include "compiler/plan/names.h"
#include "compiler/usable_cores.h"

namespace hone {
namespace {

constexpr int kWarmStarts = 3;
constexpr double kNoise = 0.01;  // a smaller gain is not progress
// Trials in memory: the tasks share the first number, and each has at least the second.
constexpr size_t kKeptTrials = 2048;
constexpr size_t kKeptTrialsOfTask = 256;

// The constants of one call that may hold indices.
void CopyOperandValues(const v1::Plan& plan, const v1::Plan::Call& call, const Subgraph& subgraph,
                       v1::BatchRequest& request) {
  for (int id = 0; id < call.operands_size(); ++id) {
    const std::string& value = plan.buffers(call.operands(id).buffer()).value();
    const int64_t offset = call.operands(id).byte_offset();
    const int64_t bytes = subgraph.tensors[id].bytes();
    if (value.empty() || offset + bytes > std::ssize(value)) continue;
    (*request.mutable_operand_values())[id] = value.substr(offset, bytes);
  }
}

void AddSeeds(Task& task, const Backend& backend, const v1::Device& device) {
  Workload least = task.workload;
  for (const std::string& seed : task.space->Seeds()) {
    task.seeds.push_back(task.CandidateOf(seed).value());
    least.flops = std::min(least.flops, task.seeds.back().features.flops);
  }
  task.roofline_seconds =
      backend.RooflineSeconds(least, device.roofline(), task.request.model_weight_bytes());
}

absl::StatusOr<std::unique_ptr<Task>> MakeTask(const v1::Plan& plan, int index,
                                               const Backend& backend, const v1::Device& device) {
  HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(plan.tasks(index).subgraph()));
  auto task = std::make_unique<Task>(subgraph, backend, device);
  task->request.set_model_weight_bytes(WeightBytes(plan));
  for (const v1::Plan::Call& call : plan.calls()) {
    for (const v1::Plan::Variant& variant : VariantsOf(call)) {
      if (variant.task() != index) continue;
      if (task->report.count() == 0) CopyOperandValues(plan, call, subgraph, task->request);
      task->report.set_count(task->report.count() + 1);
      task->report.set_calls_per_request(task->report.calls_per_request() + variant.share());
    }
  }
  return task;
}

}  // namespace

Task::Task(const Subgraph& subgraph, const Backend& backend, const v1::Device& device)
    : key(SearchKey::For(subgraph, device)),
      space(backend.SpaceOf(subgraph)),
      workload(WorkloadOf(subgraph)) {
  request.set_subgraph(key.subgraph);
  report.set_key(key.subgraph_key);
  report.set_label(Describe(subgraph));
  report.set_precision(PrecisionOf(subgraph));
  report.set_flops(workload.flops);
  report.set_bytes(workload.constant_bytes + workload.activation_bytes);
}

std::optional<Candidate> Task::CandidateOf(const std::string& text) const {
  absl::StatusOr<Features> features = space->FeaturesOf(text);
  if (!features.ok()) return std::nullopt;
  return Candidate{text, *std::move(features)};
}

absl::StatusOr<std::vector<Candidate>> Task::WarmStarts(Cache& cache) const {
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> near, cache.NearSchedules(key, kWarmStarts));
  std::vector<Candidate> starts;
  for (const std::string& text : near) {
    if (const auto adapted = space->Adapt(text)) starts.push_back(CandidateOf(*adapted).value());
  }
  return starts;
}

absl::Status Task::Refresh(Cache& cache) {
  HONE_ASSIGN_OR_RETURN(state, cache.Load(key, std::move(state)));
  const auto is_pinned = [&](const std::string& text) {
    return text == state.chosen || text == confirmed ||
           std::ranges::count(seeds, text, &Candidate::text) > 0;
  };
  if (working_set.Trim(state, is_pinned)) {
    auto before = std::exchange(measured, {});
    for (const v1::Trial& trial : state.trials) measured.insert(before.extract(trial.schedule()));
  }
  for (v1::Trial& trial : state.trials) {
    const auto [place, is_new] = measured.try_emplace(trial.schedule());
    if (is_new) place->second = CandidateOf(trial.schedule());
    if (!place->second) trial.set_outcome(v1::Trial::OUTCOME_REJECTED);
  }
  if (state.FindTimed(state.chosen) == nullptr) state.chosen.clear();
  return absl::OkStatus();
}

bool Task::OwesRematch() const {
  const v1::Trial* former_best = state.FindTimed(confirmed);
  return former_best != nullptr && former_best != state.Fastest() && state.chosen.empty();
}

TrainingGroup Task::Group() const {
  TrainingGroup group;
  for (const v1::Trial& trial : state.trials) {
    const std::optional<Candidate>& candidate = measured.at(trial.schedule());
    if (!IsOk(trial) || !candidate) continue;
    group.features.push_back(candidate->features);
    group.seconds.push_back(trial.seconds());
  }
  return group;
}

TaskProgress Task::Progress(double cycle_seconds) const {
  const size_t count = state.count;
  double best = INFINITY;
  double at_last_gain = INFINITY;
  size_t fresh_until = patience_from;
  for (size_t kept = 0; kept < state.trials.size(); ++kept) {
    const v1::Trial& trial = state.trials[kept];
    const size_t i = state.places[kept];
    if (!IsOk(trial)) continue;
    best = std::min(best, trial.seconds());
    if (best >= (1 - kNoise) * at_last_gain) continue;
    at_last_gain = best;
    fresh_until = std::max(fresh_until, i + 1);
  }
  TaskProgress progress{.calls = report.calls_per_request(), .roofline_seconds = roofline_seconds};
  if (std::isinf(best)) {
    progress.seconds = cycle_seconds * std::exp(seeds.front().features.prior);
  } else {
    progress.seconds = best;
    progress.trials = static_cast<int64_t>(count + pending.size());
    progress.stale_trials = static_cast<int64_t>(count - std::min(fresh_until, count));
  }
  // An estimate, which weighs as much as four trials.
  const double guess = 0.02 + 5 * progress.seconds;
  progress.seconds_per_trial =
      (4 * guess + report.search_seconds()) / static_cast<double>(4 + report.trials());
  return progress;
}

absl::StatusOr<Tasks> MakeTasks(const v1::Plan& plan, const Backend& backend,
                                const v1::Device& device, Cache& cache, Purpose purpose) {
  Tasks tasks(plan.tasks_size());
  HONE_RETURN_IF_ERROR(
      ParallelFor(plan.tasks_size(), UsableCores(), [&](int64_t i) -> absl::Status {
        HONE_ASSIGN_OR_RETURN(tasks[i], MakeTask(plan, static_cast<int>(i), backend, device));
        Task& task = *tasks[i];
        if (purpose != Purpose::kBuild) AddSeeds(task, backend, device);
        if (purpose == Purpose::kSearch) {
          task.working_set = WorkingSet(std::max(kKeptTrials / tasks.size(), kKeptTrialsOfTask));
        }
        HONE_RETURN_IF_ERROR(task.Refresh(cache));
        if (purpose == Purpose::kBuild && !task.state.Fastest()) AddSeeds(task, backend, device);
        return absl::OkStatus();
      }));
  for (size_t i = 0; const TaskNames& names : NamesOfTasks(plan)) {
    v1::TuneSummary::Subgraph& report = tasks[i++]->report;
    report.set_operators(names.operators);
    report.mutable_nodes()->Assign(names.nodes.begin(), names.nodes.end());
    report.mutable_modules()->insert(names.modules.begin(), names.modules.end());
  }
  return tasks;
}

int64_t WeightBytes(const v1::Plan& plan) {
  int64_t bytes = 0;
  for (const v1::Plan::Buffer& buffer : plan.buffers()) {
    if (buffer.kind() == v1::Plan::Buffer::KIND_CONSTANT) bytes += buffer.bytes();
  }
  return bytes;
}

void Score(const CostModel& model, std::vector<Candidate>& candidates) {
  std::vector<Features> rows(candidates.size());
  std::ranges::transform(candidates, rows.begin(), &Candidate::features);
  const std::vector<float> scores = model.Predict(rows);
  for (size_t i = 0; i < scores.size(); ++i) candidates[i].score = scores[i];
}

}  // namespace hone
