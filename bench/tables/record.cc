#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "bench/tables/tables.h"
#include "tuner/task.h"
#include "worker/local_worker.h"

namespace hone {
namespace {

constexpr size_t kBatchSize = 8;

// The default first. Half of the rest is what the space samples, and half lies a few steps from the
// seeds, where a search spends most of its trials.
std::vector<std::string> Entries(const Task& task, const std::vector<Candidate>& warm,
                                 size_t size) {
  std::vector<std::string> entries;
  const auto add = [&](const std::string& text) {
    if (std::ranges::count(entries, text) == 0) entries.push_back(text);
  };
  for (const Candidate& seed : task.seeds) add(seed.text);
  for (const Candidate& start : warm) add(start.text);
  std::mt19937_64 random(0);
  for (size_t attempt = 0; entries.size() < size && attempt < 8 * size; ++attempt) {
    Schedule schedule = task.seeds[random() % task.seeds.size()].schedule;
    if (attempt % 2 == 0) {
      schedule = task.space.Sample(random);
    } else {
      for (auto steps = 1 + random() % 3; steps > 0; --steps) {
        schedule = task.space.Mutate(schedule, random);
      }
    }
    add(ToText(schedule));
  }
  return entries;
}

absl::Status Measure(Task& task, const std::vector<std::string>& entries, LocalWorker& worker,
                     Cache& table) {
  for (;;) {
    v1::MeasureRequest request;
    v1::BatchRequest& batch = *request.mutable_batch() = task.request;
    if (const v1::Trial* best = task.state.Fastest()) batch.set_anchor(best->schedule());
    bool has_work = false;
    for (const std::string& entry : entries) {
      if (task.IsTried(entry) || batch.candidates_size() == kBatchSize) continue;
      has_work = true;
      batch.anchor().empty() ? batch.set_anchor(entry) : batch.add_candidates(entry);
    }
    if (!has_work) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const v1::MeasureResult result, worker.Measure(request));
    HONE_RETURN_IF_ERROR(table.Record(task.key, result.batch()));
    HONE_RETURN_IF_ERROR(task.Refresh(table));
  }
}

}  // namespace

absl::Status RecordTable(const TableFlags& flags) {
  HONE_ASSIGN_OR_RETURN(const Target target, flags.device.ResolvedTarget());
  HONE_ASSIGN_OR_RETURN(LocalWorker worker,
                        LocalWorker::Create({target, flags.device.ThreadCount()}));
  HONE_ASSIGN_OR_RETURN(const LoadedModel loaded, LoadModel(flags.model, flags.shapes));
  HONE_ASSIGN_OR_RETURN(Cache table, Cache::Open(flags.table));
  HONE_ASSIGN_OR_RETURN(Cache earlier,
                        Cache::Open(flags.earlier.empty() ? ":memory:" : flags.earlier));
  HONE_RETURN_IF_ERROR(
      table.PutDerived("roofline", worker.device().roofline().SerializeAsString()));
  HONE_ASSIGN_OR_RETURN(Tasks tasks, MakeTasks(loaded.model.plan, worker.device(), table));
  std::ranges::sort(tasks, std::greater(), [](const auto& task) {
    return task->report.count() * std::exp(task->seeds.front().features.prior);
  });
  tasks.resize(std::min<size_t>(tasks.size(), flags.subgraphs.value_or(INT32_MAX)));
  for (const auto& task : tasks) {
    HONE_ASSIGN_OR_RETURN(const std::vector<Candidate> warm, task->WarmStarts(earlier));
    HONE_RETURN_IF_ERROR(
        Measure(*task, Entries(*task, warm, flags.size.value_or(128)), worker, table));
    const auto& trials = task->state.trials;
    PrintNote(absl::StrCat(task->report.label(), ": ", trials.size(), " schedules, ",
                           trials.size() - std::ranges::count_if(trials, IsOk), " failed, ",
                           std::ranges::count_if(trials, &v1::Trial::noisy), " noisy"));
  }
  return absl::OkStatus();
}

}  // namespace hone
