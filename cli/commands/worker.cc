#include <unistd.h>

#include <array>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/flags/server_flags.h"
#include "cli/interrupt.h"
#include "compiler/cpu/targets.h"
#include "compiler/usable_cores.h"
#include "worker/cpu/host.h"
#include "worker/devices/open_device.h"
#include "worker/local_worker.h"
#include "worker/remote/remote_worker.h"

namespace hone {
namespace {

struct Flags {
  ServerFlags server;
  std::string target = "host";
  std::optional<int64_t> threads;
  std::string label;
  std::optional<absl::Duration> max_idle;
};

std::string DefaultLabel() {
  std::array<char, 128> host{};
  gethostname(host.data(), host.size() - 1);
  return absl::StrCat(host.data(), ":", getpid());
}

absl::Status Work(const Flags& flags) {
  CatchFirstInterrupt();
  HONE_ASSIGN_OR_RETURN(const Endpoint server, flags.server.Resolve());
  HONE_ASSIGN_OR_RETURN(const Target target, ResolveTarget(flags.target));
  const int threads = static_cast<int>(flags.threads.value_or(UsableCores()));
  const auto on_wait = [](const std::string& note) { LogInfo("waiting", {{"cause", note}}); };
  HONE_ASSIGN_OR_RETURN(
      LocalWorker worker,
      LocalWorker::Create(
          {.device = DescribeDevice(target, threads), .open = OpenDevice, .on_wait = on_wait}));
  return ServeLeases({
      .server = server,
      .name = flags.label.empty() ? DefaultLabel() : flags.label,
      .device = worker.device(),
      .measure = std::bind_front(&LocalWorker::Measure, &worker),
      .draining = Interrupted,
      .max_idle = flags.max_idle.value_or(absl::InfiniteDuration()),
  });
}

}  // namespace

Command WorkerCommand() {
  const auto flags = std::make_shared<Flags>();
  Command command{
      .name = "worker",
      .summary = "Time candidates on this machine for a server",
      .examples = {"hone worker --server 127.0.0.1:7070",
                   "hone worker --server hone.internal:7070 --token-file token --threads 4"},
      .arguments = {TargetFlag(flags->target), ThreadsFlag(flags->threads),
                    Text("--label", "TEXT",
                         "Its name in lists and logs (default: host and process)", flags->label),
                    Duration("--max-idle", "Exit after this long without work", flags->max_idle)},
      .run = [flags] { return Work(*flags); },
  };
  flags->server.AddTo(command);
  return command;
}

}  // namespace hone
