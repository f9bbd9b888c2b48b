#include "server/web/status_page.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "base/status_macros.h"
#include "report/html.h"
#include "report/tuning_report.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

constexpr int kJobsOnPage = 25;

constexpr char kStyle[] = R"(<style>
a { color: var(--ink); } progress { width: 6em; margin-left: .6em; }
.status td { vertical-align: top; } .status .number + :not(.number) { padding-left: 2em; }
.prose { white-space: pre-line; overflow-wrap: anywhere; } td.prose { min-width: 8em; }
.succeeded { color: light-dark(#1a7f37, #56d364); }
.failed, .quarantined { color: light-dark(#c62828, #ff7b72); }
.waiting, .draining { color: light-dark(#9a6700, #e3b341); } .cancelled, .offline { opacity: .65; }
</style>)";

// Table cells. Only Text, Prose and Link escape, so use them for any text from outside the server.
std::string Text(const std::string& text) { return "<td>" + EscapeHtml(text); }
std::string Prose(const std::string& text) { return "<td class=prose>" + EscapeHtml(text); }
std::string Link(const std::string& address, const std::string& text) {
  return absl::StrCat("<td><a href='", EscapeHtml(address), "'>", EscapeHtml(text), "</a>");
}
std::string Number(const absl::AlphaNum& value) { return absl::StrCat("<td class=number>", value); }
std::string State(const std::string& word) { return absl::StrCat("<td class=", word, ">", word); }

std::string State(v1::Job::State state, double fraction) {
  const std::string cell = State(StateWord(state));
  if (state != v1::Job::STATE_TUNING) return cell;
  return absl::StrFormat("%s<progress value=%.3f></progress>", cell, fraction);
}

std::string Latency(double seconds) { return Number(seconds > 0 ? FormatSeconds(seconds) : ""); }

std::string TimeText(int64_t unix_seconds) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", absl::FromUnixSeconds(unix_seconds),
                          absl::UTCTimeZone());
}

// A heading that starts with '>' is of a column of numbers.
std::string Table(const std::string& id, const std::vector<std::string>& headings,
                  const std::string& rows) {
  std::string html = absl::StrCat("<div class=wide><table class=status id=", id, "><tr>");
  for (const std::string& heading : headings) {
    html += heading.starts_with('>') ? "<th class=number" + heading : "<th>" + heading;
  }
  return absl::StrCat(html, rows, "</table></div>");
}

std::string JobRow(const v1::Job& job) {
  int64_t trials = 0;
  double fraction = 1;
  for (const v1::Job::Run& run : job.runs()) {
    trials += run.progress().trials();
    fraction = std::min(fraction, run.progress().fraction());
  }
  const std::string obstacle = Obstacle(job);
  return absl::StrCat("<tr>", Link("job?id=" + job.id(), "job " + job.id()),
                      Prose(job.spec().model().name()), State(job.state(), fraction),
                      Text(TimeText(job.submitted())), Number(job.runs_size()), Number(trials),
                      Prose(obstacle.substr(0, obstacle.find('\n'))));
}

std::string Jobs(const v1::ListJobsResponse& list) {
  if (list.jobs().empty()) return "<h2>Jobs</h2><p class=quiet>There are no jobs.</p>";
  std::string rows;
  for (const v1::Job& job : list.jobs()) rows += JobRow(job);
  const std::string& token = list.next_page_token();
  return absl::StrCat(
      "<h2>Jobs</h2>",
      Table("jobs", {"job", "model", "state", "submitted", ">classes", ">trials", "note"}, rows),
      token.empty() ? "" : "<p><a href='?before=" + EscapeHtml(token) + "'>Older jobs</a></p>");
}

std::string Devices(DeviceRegistry& devices) {
  std::string classes;
  std::string workers;
  for (LeaseQueue* queue : devices.Queues()) {
    const v1::ListDevicesResponse::Class entry = queue->Describe();
    const v1::DeviceClass& kind = entry.device_class();
    absl::StrAppend(&classes, "<tr>", Text(kind.name()), Prose(kind.cpu()), Text(kind.target()),
                    Number(kind.threads()), Number(entry.workers_size()), Number(entry.jobs()),
                    Number(entry.queued_requests()),
                    State(entry.workers().empty() ? "offline" : "online"));
    for (const v1::WorkerStatus& worker : entry.workers()) {
      absl::StrAppend(&workers, "<tr>", Prose(worker.name()), Text(kind.name()),
                      State(StateWord(worker.state())), Number(worker.trials()),
                      Number(absl::StrFormat("%.0f", worker.roofline().flops_per_second() / 1e9)),
                      Prose(worker.last_fault()));
    }
  }
  if (classes.empty()) return "<h2>Devices</h2><p class=quiet>No worker has connected yet.</p>";
  const std::string html =
      "<h2>Device classes</h2>" +
      Table("classes",
            {"class", "device", "target", ">threads", ">workers", ">jobs", ">queued", "state"},
            classes);
  if (workers.empty()) return html;
  return absl::StrCat(
      html, "<h2>Workers</h2>",
      Table("workers", {"worker", "class", "state", ">trials", ">GFLOP/s", "last fault"}, workers));
}

// As hone tune takes them.
std::string FlagsOf(const v1::JobSpec& spec) {
  std::vector<std::string> flags;
  for (const std::string& dim : spec.dims()) flags.push_back("--dim " + dim);
  for (const std::string& shape : spec.shapes()) flags.push_back("--shape " + shape);
  for (const std::string& typical : spec.typical()) flags.push_back("--typical " + typical);
  for (const std::string& constant : spec.constants()) flags.push_back("--constant " + constant);
  for (const std::string& state : spec.states()) flags.push_back("--state " + state);
  if (!spec.outputs().empty()) flags.push_back("--outputs " + absl::StrJoin(spec.outputs(), ","));
  if (spec.has_budget_seconds()) {
    flags.push_back(absl::StrCat("--budget ", spec.budget_seconds(), "s"));
  }
  if (spec.has_trials()) flags.push_back(absl::StrCat("--trials ", spec.trials()));
  if (spec.seed() != 0) flags.push_back(absl::StrCat("--seed ", spec.seed()));
  if (spec.priority() != 0) flags.push_back(absl::StrCat("--priority ", spec.priority()));
  if (spec.no_early_stop()) flags.emplace_back("--no-early-stop");
  return absl::StrJoin(flags, " ");
}

std::string Heading(const v1::Job& job) {
  const std::string state = StateWord(job.state());
  const std::string flags = FlagsOf(job.spec());
  std::string html =
      absl::StrCat("<p class=prose><a href=.>All jobs</a> &middot; <b class=", state, ">", state,
                   "</b> &middot; submitted ", TimeText(job.submitted()),
                   job.finished() == 0 ? "" : ", finished " + TimeText(job.finished()),
                   flags.empty() ? "" : " &middot; <code>" + EscapeHtml(flags) + "</code>", "</p>");
  if (Obstacle(job).empty()) return html;
  return absl::StrCat(html, "<p class='warning prose'>", EscapeHtml(Obstacle(job)), "</p>");
}

std::string Runs(const v1::Job& job) {
  if (job.runs().empty()) return "";
  std::string rows;
  for (const v1::Job::Run& run : job.runs()) {
    const std::string& name = run.device_class();  // IsClassName, so safe in an address
    const v1::TuneProgress& progress = run.progress();
    absl::StrAppend(
        &rows, "<tr>",
        run.has_summary() ? Link("job?id=" + job.id() + "&class=" + name, name) : Text(name),
        State(run.state(), progress.fraction()), Number(progress.trials()),
        Number(absl::StrFormat(
            "%.1f s", run.has_summary() ? run.summary().search_seconds() : progress.seconds())),
        Latency(run.has_summary() ? run.summary().default_seconds() : progress.default_seconds()),
        Latency(run.has_summary() ? run.summary().tuned_seconds() : progress.best_seconds()),
        Prose(Obstacle(run)));
  }
  return Table("runs", {"class", "state", ">trials", ">search", ">default", ">tuned", "note"},
               rows);
}

}  // namespace

absl::StatusOr<StatusPage> OverviewPage(Fleet& fleet, const std::string& before) {
  v1::ListJobsRequest request;
  request.set_page_size(kJobsOnPage);
  request.set_page_token(before);
  HONE_ASSIGN_OR_RETURN(const v1::ListJobsResponse list, fleet.jobs().List(request));
  const std::string body = before.empty() ? Jobs(list) + Devices(fleet.devices())
                                          : "<p><a href=.>Newest jobs</a></p>" + Jobs(list);
  return StatusPage{HtmlPage("Hone", kStyle + body), /*is_live=*/before.empty()};
}

absl::StatusOr<StatusPage> JobPage(Fleet& fleet, const std::string& id,
                                   const std::string& device_class) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, fleet.jobs().Get(id));
  auto shown = std::ranges::find_if(job.runs(), &v1::Job::Run::has_summary);
  if (!device_class.empty()) {
    HONE_ASSIGN_OR_RETURN(const int index, FindRun(job, device_class));
    shown = job.runs().begin() + index;
  }
  std::string body = absl::StrCat(kStyle, Heading(job), Runs(job));
  const bool has_report = shown != job.runs().end() && shown->has_summary();
  if (has_report) {
    absl::StrAppend(&body, "<h2>Report</h2><div id=report>", ReportHtml(shown->summary()),
                    "</div>");
  }
  return StatusPage{HtmlPage("Job " + job.id() + ": " + job.spec().model().name(), body),
                    /*is_live=*/!IsFinished(job.state())};
}

}  // namespace hone
