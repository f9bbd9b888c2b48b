#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/statistics.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "bench/tables/tables.h"
#include "compiler/backends.h"
#include "tuner/proposer.h"
#include "worker/devices/open_device.h"
#include "worker/local_worker.h"

namespace hone {
namespace {

constexpr int kBatchSize = 8;
constexpr size_t kWinners = 10;
constexpr int kRaces = 3;

// The default first. Half of the rest is what the space samples, and half lies a few steps from the
// seeds, where a search spends most of its trials. The warm starts come on top.
std::vector<std::string> Entries(const Task& task, const std::vector<Candidate>& warm,
                                 size_t size) {
  std::vector<std::string> entries;
  const auto add = [&](const std::string& text) {
    if (std::ranges::count(entries, text) == 0) entries.push_back(text);
  };
  for (const Candidate& seed : task.seeds) add(seed.text);
  std::mt19937_64 random(0);
  for (size_t attempt = 0; entries.size() < size && attempt < 8 * size; ++attempt) {
    std::string schedule = task.seeds[random() % task.seeds.size()].text;
    for (auto steps = 1 + random() % 3; steps > 0; --steps) {
      schedule = task.space->Neighbour(schedule, Space::Reach::kAnyChange, random);
    }
    add(attempt % 2 == 0 ? task.space->Sample(random) : schedule);
  }
  for (const Candidate& start : warm) add(start.text);
  return entries;
}

class Recorder {
 public:
  static absl::StatusOr<Recorder> Create(const TableFlags& flags) {
    HONE_ASSIGN_OR_RETURN(const v1::Device device, flags.device.Describe());
    HONE_ASSIGN_OR_RETURN(LocalWorker worker, LocalWorker::Create({device, OpenDevice}));
    HONE_ASSIGN_OR_RETURN(Cache table, Cache::Open(flags.table));
    HONE_ASSIGN_OR_RETURN(auto backend, BackendFor(worker.device().device_class()));
    return Recorder(std::move(worker), std::move(backend), std::move(table));
  }

  // The costliest first.
  absl::StatusOr<Tasks> TasksOf(const TableFlags& flags) {
    HONE_ASSIGN_OR_RETURN(const LoadedModel loaded, LoadModel(flags.model, flags.model_flags));
    HONE_ASSIGN_OR_RETURN(Tasks tasks,
                          MakeTasks(loaded.model.plan, *backend_, worker_.device(), table_));
    std::ranges::sort(tasks, std::greater(), [](const auto& task) {
      return task->report.calls_per_request() * std::exp(task->seeds.front().features.prior);
    });
    tasks.resize(std::min<size_t>(tasks.size(), flags.subgraphs.value_or(INT32_MAX)));
    return tasks;
  }

  // Those of the entries that the table lacks. Counts them in the task's report.
  absl::Status Measure(Task& task, const std::vector<std::string>& entries) {
    for (;;) {
      v1::MeasureRequest request;
      v1::BatchRequest& batch = *request.mutable_batch() = task.request;
      if (const v1::Trial* best = task.state.Fastest()) batch.set_baseline(best->schedule());
      int trials = 0;
      for (const std::string& entry : entries) {
        if (task.IsTried(entry) || trials == kBatchSize) continue;
        ++trials;
        batch.baseline().empty() ? batch.set_baseline(entry) : batch.add_candidates(entry);
      }
      if (trials == 0) return absl::OkStatus();
      HONE_ASSIGN_OR_RETURN(const v1::MeasureResult result, worker_.Measure(request));
      HONE_RETURN_IF_ERROR(table_.Record(task.key, result.batch()));
      HONE_RETURN_IF_ERROR(task.Refresh(table_));
      task.report.set_trials(task.report.trials() + trials);
    }
  }

  // The best of many timings is biased, so the winners and the default get fresh ones. A race
  // favours its baseline, so each has another.
  absl::Status TimeWinnersAgain(Task& task) {
    std::vector<v1::Trial> winners = task.state.trials;
    std::erase_if(winners, std::not_fn(IsOk));
    std::ranges::sort(winners, {}, [&](const v1::Trial& trial) {
      return trial.schedule() == task.seeds.front().text ? 0 : trial.seconds();
    });
    winners.resize(std::min(winners.size(), kWinners));
    if (winners.size() < 2) return absl::OkStatus();
    const auto mean_log = [](const std::vector<v1::Trial>& trials) {
      double sum = 0;
      for (const v1::Trial& trial : trials) sum += std::log(trial.seconds());
      return sum / static_cast<double>(trials.size());
    };
    std::map<std::string, std::vector<double>> fresh;
    for (int race = 0; race < kRaces; ++race) {
      std::ranges::shuffle(winners, random_);
      v1::MeasureRequest request;
      v1::BatchRequest& batch = *request.mutable_batch() = task.request;
      batch.set_baseline(winners.front().schedule());
      for (const auto& trial : std::span(winners).subspan(1))
        batch.add_candidates(trial.schedule());
      HONE_ASSIGN_OR_RETURN(const v1::MeasureResult result, worker_.Measure(request));
      std::vector<v1::Trial> trials(result.batch().trials().begin(), result.batch().trials().end());
      trials.push_back(result.batch().baseline());
      if (!std::ranges::all_of(trials, IsOk)) continue;
      const double scale = std::exp(mean_log(winners) - mean_log(trials));
      for (const auto& trial : trials) fresh[trial.schedule()].push_back(scale * trial.seconds());
    }
    return table_.database().Transaction([&]() -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const int64_t search, table_.EnsureSearch(task.key));
      for (const auto& [schedule, seconds] : fresh) {
        HONE_RETURN_IF_ERROR(table_.database().Execute(
            "UPDATE trials SET seconds = ? WHERE search = ? AND schedule = ?",
            {Median(seconds), search, schedule}));
      }
      return absl::OkStatus();
    });
  }

  const Backend& backend() const { return *backend_; }

 private:
  Recorder(LocalWorker worker, std::unique_ptr<Backend> backend, Cache table)
      : worker_(std::move(worker)), backend_(std::move(backend)), table_(std::move(table)) {}

  LocalWorker worker_;
  std::unique_ptr<Backend> backend_;
  Cache table_;
  std::mt19937_64 random_{0};  // NOLINT(cert-msc32-c,cert-msc51-cpp): tables are repeatable.
};

void PrintCounts(const Task& task) {
  const auto& trials = task.state.trials;
  PrintNote(absl::StrCat(task.report.label(), ": ", trials.size(), " schedules, ",
                         trials.size() - std::ranges::count_if(trials, IsOk), " failed, ",
                         std::ranges::count_if(trials, &v1::Trial::noisy), " noisy"));
}

}  // namespace

absl::Status RecordTable(const TableFlags& flags) {
  HONE_ASSIGN_OR_RETURN(Recorder recorder, Recorder::Create(flags));
  HONE_ASSIGN_OR_RETURN(Cache earlier,
                        Cache::Open(flags.earlier.empty() ? ":memory:" : flags.earlier));
  HONE_ASSIGN_OR_RETURN(const Tasks tasks, recorder.TasksOf(flags));
  for (const auto& task : tasks) {
    HONE_ASSIGN_OR_RETURN(std::vector<Candidate> warm, task->WarmStarts(earlier));
    HONE_ASSIGN_OR_RETURN(const std::string answer, CachedAnswer(earlier, task->key));
    if (std::optional<Candidate> cached = task->CandidateOf(answer)) warm.push_back(*cached);
    HONE_RETURN_IF_ERROR(recorder.Measure(*task, Entries(*task, warm, flags.size.value_or(128))));
    if (task->report.trials() == 0) continue;
    HONE_RETURN_IF_ERROR(recorder.TimeWinnersAgain(*task));
    PrintCounts(*task);
  }
  return absl::OkStatus();
}

absl::Status RecordLessons(const TableFlags& flags) {
  const Stopwatch watch;
  HONE_ASSIGN_OR_RETURN(Recorder recorder, Recorder::Create(flags));
  HONE_ASSIGN_OR_RETURN(const CostModel guide, flags.Pretrained(recorder.backend()));
  HONE_ASSIGN_OR_RETURN(Tasks tasks, recorder.TasksOf(flags));
  std::mt19937_64 random(0);
  std::ranges::shuffle(tasks, random);  // Time may run out.
  const size_t size = flags.size.value_or(40);
  for (const auto& task : tasks) {
    if (flags.budget && absl::Seconds(watch.Seconds()) > *flags.budget) break;
    HONE_RETURN_IF_ERROR(recorder.Measure(*task, Entries(*task, {}, size * 3 / 5)));
    // A model is tested hardest by its own favourites.
    while (task->state.trials.size() < size) {
      std::vector<std::string> favourites;
      for (const Candidate& candidate : Propose(*task, guide, {}, random).batch) {
        favourites.push_back(candidate.text);
      }
      if (favourites.empty()) break;
      HONE_RETURN_IF_ERROR(recorder.Measure(*task, favourites));
    }
    PrintCounts(*task);
  }
  return absl::OkStatus();
}

}  // namespace hone
