#include <unistd.h>

#include <array>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/build_flags.h"
#include "cli/flags/server_flags.h"
#include "cli/interrupt.h"
#include "worker/devices/open_device.h"
#include "worker/local_worker.h"
#include "worker/remote/remote_worker.h"

namespace hone {
namespace {

struct Flags {
  ServerFlags server;
  DeviceFlags device;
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
  HONE_ASSIGN_OR_RETURN(const v1::Device device, flags.device.Describe());
  const auto on_wait = [](const std::string& note) { LogInfo("waiting", {{"cause", note}}); };
  HONE_ASSIGN_OR_RETURN(LocalWorker worker,
                        LocalWorker::Create({.device = device,
                                             .open = OpenDevice,
                                             .gpu = static_cast<int>(flags.device.gpu.value_or(0)),
                                             .on_wait = on_wait}));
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
                   "hone worker --server hone.internal:7070 --token-file token --threads 4",
                   "hone worker --server 127.0.0.1:7070 --target cuda --gpu 1"},
      .arguments = {Text("--label", "TEXT",
                         "Its name in lists and logs (default: host and process)", flags->label),
                    Duration("--max-idle", "Exit after this long without work", flags->max_idle)},
      .run = [flags] { return Work(*flags); },
  };
  flags->device.AddTo(command);
  flags->server.AddTo(command);
  return command;
}

}  // namespace hone
