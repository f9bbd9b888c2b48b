#include "cli/terminal/job_view.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "cli/flags/build_flags.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/tune_report.h"
#include "compiler/backends.h"
#include "compiler/library/build_library.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

constexpr char kPlaceholder[] = "{device}";

template <typename JobOrRun>
void AddState(const JobOrRun& part, Json& object) {
  object["state"] = StateWord(part.state());
  object["waiting_for"] = part.waiting_for();
  object["error"] = part.error().message();
}

Json RunJson(const v1::Job::Run& run) {
  Json object = run.has_summary() ? SummaryJson(run.summary())
                                  : Json{{"device_class", run.device_class()},
                                         {"subgraphs", run.progress().subgraphs()},
                                         {"trials", run.progress().trials()},
                                         {"trials_failed", run.progress().trials_failed()},
                                         {"search_seconds", run.progress().seconds()}};
  AddState(run, object);
  return object;
}

Json TimeJson(int64_t seconds) {
  if (seconds == 0) return nullptr;
  return absl::FormatTime(absl::FromUnixSeconds(seconds), absl::UTCTimeZone());
}

// Its later lines stay lines of their own.
std::string PrintableLines(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c != '\n' && absl::ascii_iscntrl(c); }, '?');
  return text;
}

// The fields of `hone tune --json` that several classes can share.
Json Totals(const v1::Job& job) {
  v1::TuneSummary total;
  total.set_subgraphs_cached(INT32_MAX);
  int subgraphs = 0;
  for (const v1::Job::Run& run : job.runs()) {
    const v1::TuneSummary& summary = run.summary();
    subgraphs = std::max(subgraphs, summary.subgraphs_size());
    total.set_subgraphs_cached(std::min(total.subgraphs_cached(), summary.subgraphs_cached()));
    total.set_trials(total.trials() + summary.trials());
    total.set_trials_failed(total.trials_failed() + summary.trials_failed());
    total.set_search_seconds(std::max(total.search_seconds(), summary.search_seconds()));
  }
  return {{"subgraphs", subgraphs},
          {"subgraphs_cached", std::min(subgraphs, total.subgraphs_cached())},
          {"trials", total.trials()},
          {"trials_failed", total.trials_failed()},
          {"search_seconds", total.search_seconds()},
          {"default_ms", nullptr},
          {"tuned_ms", nullptr}};
}

}  // namespace

Json JobJson(const v1::Job& job) {
  Json object = {{"job", job.id()},
                 {"model", job.spec().model().name()},
                 {"priority", job.spec().priority()},
                 {"submitted", TimeJson(job.submitted())},
                 {"finished", TimeJson(job.finished())}};
  AddState(job, object);
  object["devices"] = Json::array();
  for (const v1::Job::Run& run : job.runs()) object["devices"].push_back(RunJson(run));
  return object;
}

std::string JobDetail(const v1::Job& job) {
  const std::string obstacle = Obstacle(job);
  if (!obstacle.empty()) return obstacle.substr(0, obstacle.find('\n'));
  int64_t trials = 0;
  for (const v1::Job::Run& run : job.runs()) trials += run.progress().trials();
  return absl::StrCat(Counted(trials, "trial"), " on ", job.runs_size(),
                      job.runs_size() == 1 ? " class" : " classes");
}

void PrintJob(const v1::Job& job) {
  PrintLine(absl::StrCat("Job ", job.id(), " (", Printable(job.spec().model().name()),
                         "): ", StateWord(job.state())));
  if (!Obstacle(job).empty()) PrintLine(PrintableLines(Obstacle(job)));
  if (job.runs().empty()) return;
  Table table({"device class", "state", ">trials", ">search", ">default", ">tuned"});
  for (const v1::Job::Run& run : job.runs()) {
    const v1::TuneSummary& summary = run.summary();
    const bool timed = summary.tuned_seconds() > 0;
    table.AddRow({run.device_class(), StateWord(run.state()), absl::StrCat(run.progress().trials()),
                  absl::StrFormat("%.1f s", run.has_summary() ? summary.search_seconds()
                                                              : run.progress().seconds()),
                  timed ? FormatSeconds(summary.default_seconds()) : "-",
                  timed ? FormatSeconds(summary.tuned_seconds()) : "-"});
  }
  table.Print();
}

absl::StatusOr<v1::Job> FollowJob(FleetClient& client, const std::string& id) {
  ProgressLine line;
  std::string waiting_for;
  return client.Watch(id, [&](const v1::Job& job) {
    if (std::exchange(waiting_for, job.waiting_for()) != job.waiting_for() &&
        !waiting_for.empty()) {
      line.Clear();
      PrintNote(Printable("job " + id + " is waiting for " + waiting_for));
    }
    const v1::Job::Run* slowest = nullptr;
    for (const v1::Job::Run& run : job.runs()) {
      if (run.state() != v1::Job::STATE_TUNING) continue;
      if (!slowest || run.progress().fraction() < slowest->progress().fraction()) slowest = &run;
    }
    if (slowest) line.Show(slowest->progress(), job.runs_size() > 1 ? slowest->device_class() : "");
  });
}

absl::Status OutcomeOf(const v1::Job& job) {
  if (job.state() == v1::Job::STATE_CANCELLED) {
    return absl::AbortedError("job " + job.id() + " was cancelled");
  }
  return {FromJobError(job.error()).code(), PrintableLines(job.error().message())};
}

absl::Status CheckPathPattern(const std::string& pattern, size_t classes) {
  if (classes <= 1 || pattern.find(kPlaceholder) != std::string::npos) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(pattern, ": one path cannot hold the files of ", classes, " device classes\n",
                   "put {device} in it, as in 'out/{device}/net.so', or choose one with --device"));
}

std::string PathFor(const std::string& pattern, const std::string& device_class) {
  return absl::StrReplaceAll(pattern, {{kPlaceholder, device_class}});
}

absl::Status FetchAndReport(FleetClient& client, const v1::Job& job, const std::string& pattern,
                            bool json) {
  if (const absl::Status fits = CheckPathPattern(pattern, job.runs_size()); !fits.ok()) {
    return {fits.code(), absl::StrCat(fits.message(), "\nsee hone jobs fetch ", job.id())};
  }
  Json object = JobJson(job);
  for (int i = 0; i < job.runs_size(); ++i) {
    const v1::Job::Run& run = job.runs(i);
    if (run.state() != v1::Job::STATE_SUCCEEDED) continue;
    if (!IsClassName(run.device_class())) return absl::InternalError("the server sent a bad class");
    const std::string output = PathFor(pattern, run.device_class());
    HONE_RETURN_IF_ERROR(CheckLibraryOutput(output, ""));
    HONE_RETURN_IF_ERROR(client.Download(job, run, output));
    AddLibraryFields(output, object["devices"][i]);
    PrintWarnings(run.summary());
    if (json) continue;
    if (i > 0) PrintLine("");
    PrintSummary(run.summary());
    PrintLine(WroteLine(output));
  }
  HONE_RETURN_IF_ERROR(OutcomeOf(job));
  for (const v1::Job::Run& run : job.runs()) HONE_RETURN_IF_ERROR(CheckHasLibrary(job, run));
  if (job.runs().empty()) return FindRun(job, "").status();
  object.update(job.runs_size() == 1 ? Json(object["devices"][0]) : Totals(job));
  if (json) PrintJson(object);
  return absl::OkStatus();
}

}  // namespace hone
