#include <memory>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/flags/server_flags.h"
#include "cli/terminal/output.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

struct Flags {
  ServerFlags server;
  bool json = false;
};

double Gigaflops(const v1::WorkerStatus& worker) {
  return worker.roofline().flops_per_second() / 1e9;
}

Json ToJson(const v1::ListDevicesResponse& devices) {
  Json classes = Json::array();
  for (const auto& entry : devices.classes()) {
    Json workers = Json::array();
    for (const v1::WorkerStatus& worker : entry.workers()) {
      workers.push_back({{"name", worker.name()},
                         {"state", StateWord(worker.state())},
                         {"trials", worker.trials()},
                         {"peak_gflops", Gigaflops(worker)},
                         {"last_fault", worker.last_fault()}});
    }
    const v1::DeviceClass& device_class = entry.device_class();
    classes.push_back({{"name", device_class.name()},
                       {"cpu", device_class.cpu()},
                       {"target", device_class.target()},
                       {"threads", device_class.threads()},
                       {"jobs", entry.jobs()},
                       {"workers", workers}});
  }
  return {{"classes", classes}};
}

void PrintTable(const v1::ListDevicesResponse& devices) {
  if (devices.classes().empty()) return PrintLine("No worker has connected yet.");
  Table table({"class", ">jobs", "worker", "state", ">trials", ">GFLOP/s", "last fault"});
  for (const auto& entry : devices.classes()) {
    const std::string& name = entry.device_class().name();
    const std::string jobs = absl::StrCat(entry.jobs());
    if (entry.workers().empty()) table.AddRow({name, jobs, "-", "offline"});
    for (const v1::WorkerStatus& worker : entry.workers()) {
      table.AddRow({name, jobs, worker.name(), StateWord(worker.state()),
                    absl::StrCat(worker.trials()), absl::StrFormat("%.0f", Gigaflops(worker)),
                    worker.last_fault()});
    }
  }
  table.Print();
}

absl::Status List(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(FleetClient client, flags.server.Connect());
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse devices, client.Devices());
  flags.json ? PrintJson(ToJson(devices)) : PrintTable(devices);
  return absl::OkStatus();
}

}  // namespace

Command DevicesCommand() {
  const auto flags = std::make_shared<Flags>();
  Command command{
      .name = "devices",
      .summary = "List a server's device classes and their workers",
      .examples = {"hone devices --server 127.0.0.1:7070"},
      .arguments = {JsonFlag(flags->json)},
      .run = [flags] { return List(*flags); },
  };
  flags->server.AddTo(command);
  return command;
}

}  // namespace hone
