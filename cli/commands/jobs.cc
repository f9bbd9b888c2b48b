#include <memory>
#include <nlohmann/json.hpp>

#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/flags/server_flags.h"
#include "cli/terminal/job_view.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

constexpr int64_t kDefaultLimit = 50;

struct Flags {
  ServerFlags server;
  bool json = false;
  std::string id;
  std::optional<int64_t> limit;
  bool keep_best = false;
  std::string output;
  std::string device;
};

void Report(const Flags& flags, const v1::Job& job) {
  flags.json ? PrintJson(JobJson(job)) : PrintJob(job);
}

absl::Status List(const Flags& flags, FleetClient& client) {
  Table table({">job", "model", "submitted", "state", "detail"});
  Json jobs = Json::array();
  v1::ListJobsRequest request;
  const int64_t limit = flags.limit.value_or(kDefaultLimit);
  do {
    request.set_page_size(static_cast<int>(limit - std::ssize(jobs)));
    HONE_ASSIGN_OR_RETURN(const v1::ListJobsResponse page, client.List(request));
    for (const v1::Job& job : page.jobs()) {
      jobs.push_back(JobJson(job));
      table.AddRow({job.id(), job.spec().model().name(),
                    absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixSeconds(job.submitted()),
                                     absl::LocalTimeZone()),
                    StateWord(job.state()), JobDetail(job)});
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && std::ssize(jobs) < limit);

  if (!request.page_token().empty()) PrintNote("there are older jobs; raise --limit to see them");
  if (flags.json) {
    PrintJson({{"jobs", jobs}});
  } else {
    jobs.empty() ? PrintLine("There are no jobs.") : table.Print();
  }
  return absl::OkStatus();
}

absl::Status Show(const Flags& flags, FleetClient& client) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, client.Get(flags.id));
  Report(flags, job);
  return absl::OkStatus();
}

absl::Status Watch(const Flags& flags, FleetClient& client) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, FollowJob(client, flags.id));
  Report(flags, job);
  return OutcomeOf(job);
}

absl::Status Cancel(const Flags& flags, FleetClient& client) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, client.Cancel(flags.id, flags.keep_best));
  Report(flags, job);
  return absl::OkStatus();
}

absl::Status Fetch(const Flags& flags, FleetClient& client) {
  HONE_ASSIGN_OR_RETURN(v1::Job job, client.Get(flags.id));
  if (!flags.device.empty()) {
    HONE_ASSIGN_OR_RETURN(const int index, FindRun(job, flags.device));
    const v1::Job::Run run = job.runs(index);
    job.clear_runs();
    *job.add_runs() = run;
    // The other classes' fate does not matter.
    job.set_state(run.state());
    *job.mutable_error() = run.error();
  }
  return FetchAndReport(client, job, flags.output, flags.json);
}

absl::Status Delete(const Flags& flags, FleetClient& client) {
  HONE_RETURN_IF_ERROR(client.Delete(flags.id));
  flags.json ? PrintJson({{"job", flags.id}}) : PrintLine("Deleted job " + flags.id);
  return absl::OkStatus();
}

}  // namespace

Command JobsCommand() {
  const auto flags = std::make_shared<Flags>();
  Command jobs{.name = "jobs", .summary = "Follow a server's jobs and fetch their libraries"};
  const auto add = [&](const std::string& name, const char* summary, const char* example,
                       absl::Status (*action)(const Flags&, FleetClient&),
                       std::vector<Argument> arguments) {
    Command command{.name = name,
                    .summary = summary,
                    .examples = {"hone jobs " + name + example + " --server 127.0.0.1:7070"},
                    .arguments = std::move(arguments),
                    .run = [flags, action]() -> absl::Status {
                      HONE_ASSIGN_OR_RETURN(FleetClient client, flags->server.Connect());
                      return action(*flags, client);
                    }};
    command.arguments.push_back(JsonFlag(flags->json));
    flags->server.AddTo(command);
    jobs.examples.push_back(command.examples.front());
    jobs.subcommands.push_back(std::move(command));
  };
  const Argument id = Positional("ID", "The job", flags->id);
  add("list", "List the jobs, newest first", "", List,
      {Integer("--limit", "How many to list (default: 50)", 1, INT32_MAX, flags->limit)});
  add("show", "Show a job's state on each device class", " 17", Show, {id});
  add("watch", "Show a job's progress until it ends", " 17", Watch, {id});
  add("cancel", "End a job; its trials stay in the cache", " 17", Cancel,
      {id, Switch("--keep-best", "Still build libraries from the best so far", flags->keep_best)});
  add("fetch", "Download a job's libraries and headers", " 17 -o 'out/{device}/net.so'", Fetch,
      {id,
       Required(Text("-o,--output", "OUT.so", "Where to write; {device} stands for the class",
                     flags->output)),
       Text("--device", "CLASS", "Fetch only this class's library", flags->device)});
  add("delete", "Remove a finished job and its files from the server", " 17", Delete, {id});
  // They may come before the subcommand too.
  jobs.arguments = {JsonFlag(flags->json)};
  flags->server.AddTo(jobs);
  return jobs;
}

}  // namespace hone
