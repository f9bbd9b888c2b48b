#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "cli/flags/tune_flags.h"
#include "cli/interrupt.h"
#include "cli/side_outputs.h"
#include "cli/terminal/job_view.h"
#include "compiler/library/build_library.h"
#include "compiler/onnx/import.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

absl::Status RefuseLocalFlags(const TuneFlags& flags) {
  if (!flags.device.target.empty() || flags.device.threads) {
    return absl::InvalidArgumentError(
        "on a server, --target and --threads are the workers'\n"
        "choose among those with --device; hone devices lists them");
  }
  if (flags.cache.empty() && flags.dump_ir.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("--cache and --dump-ir do not work with --server");
}

absl::StatusOr<v1::JobSpec> SpecOf(const TuneFlags& flags) {
  const ModelFlags& model_flags = flags.model_flags;
  HONE_ASSIGN_OR_RETURN(const ImportOptions options, model_flags.Parse());
  HONE_RETURN_IF_ERROR(SummarizeOnnx(flags.model, options).status());
  v1::JobSpec spec;
  spec.mutable_dims()->Assign(model_flags.dims.begin(), model_flags.dims.end());
  spec.mutable_shapes()->Assign(model_flags.shapes.begin(), model_flags.shapes.end());
  spec.mutable_outputs()->Assign(model_flags.outputs.begin(), model_flags.outputs.end());
  spec.mutable_typical()->Assign(model_flags.typical.begin(), model_flags.typical.end());
  for (const ImportOptions::Sample& sample : options.samples) {
    v1::JobSpec::Sample& added = *spec.add_samples();
    for (const auto& [name, shape] : sample.shapes) {
      v1::JobSpec::Sample::Input& input = *added.add_inputs();
      input.set_name(name);
      input.mutable_shape()->Assign(shape.begin(), shape.end());
    }
  }
  spec.set_library_name(flags.name.empty() ? DefaultLibraryName(PathFor(flags.output, "device"))
                                           : flags.name);
  spec.mutable_device_classes()->Assign(flags.devices.begin(), flags.devices.end());
  if (flags.budget) spec.set_budget_seconds(absl::ToDoubleSeconds(*flags.budget));
  if (flags.trials) spec.set_trials(*flags.trials);
  spec.set_seed(flags.seed.value_or(0));
  spec.set_priority(static_cast<int>(flags.priority.value_or(0)));
  spec.set_no_early_stop(flags.no_early_stop);
  return spec;
}

// Gives the files to upload, by the names that the spec has for them.
absl::StatusOr<std::map<std::string, Bytes>> AddConstants(const ImportFlags& flags,
                                                          v1::JobSpec& spec) {
  std::map<std::string, Bytes> files;
  for (const std::string& binding : flags.constants) {
    spec.add_constants(binding);
    const auto read = [&](const std::filesystem::path& path) -> absl::StatusOr<TensorData> {
      HONE_ASSIGN_OR_RETURN(const Bytes contents, ReadFile(path));
      const std::string name = absl::StrCat("hone-constant-", files.size());
      files[name] = contents;
      *spec.mutable_constants()->rbegin() =
          binding.substr(0, binding.size() - path.native().size()) + name;
      return TensorData();
    };
    HONE_RETURN_IF_ERROR(ParseImportOptions({.constants = {binding}}, read).status());
  }
  return files;
}

absl::Status CheckPatterns(const TuneFlags& flags, size_t classes) {
  HONE_RETURN_IF_ERROR(CheckPathPattern(flags.output, classes));
  for (const std::string& pattern : {flags.save_schedules, flags.report}) {
    if (pattern.empty()) continue;
    if (flags.detach) {
      return absl::InvalidArgumentError(
          "--save-schedules and --report need to wait; drop --detach");
    }
    HONE_RETURN_IF_ERROR(CheckPathPattern(pattern, classes));
  }
  return absl::OkStatus();
}

size_t ExpectedClasses(const TuneFlags& flags, const v1::ListDevicesResponse& devices) {
  if (!flags.devices.empty()) return flags.devices.size();
  return std::ranges::count_if(devices.classes(), [](const auto& entry) {
    return std::ranges::any_of(entry.workers(), [](const v1::WorkerStatus& worker) {
      return worker.state() <= v1::WorkerStatus::STATE_BUSY;
    });
  });
}

// The first Ctrl-C ends the search, as it does without a server.
absl::StatusOr<v1::Job> FollowUntilInterrupted(FleetClient& client, const std::string& id) {
  CatchFirstInterrupt();
  const std::jthread listener([&](const std::stop_token& done) {
    while (!Interrupted() && !done.stop_requested()) absl::SleepFor(absl::Milliseconds(20));
    if (done.stop_requested()) return;
    PrintNote("building the best so far; press Ctrl-C again to leave job " + id + " to the server");
    const absl::Status status = client.Cancel(id, /*keep_best=*/true).status();
    if (!status.ok()) PrintNote(MessageOf(status));
  });
  return FollowJob(client, id);
}

absl::Status SaveSideOutputs(const TuneFlags& flags, FleetClient& client, const v1::Job& job) {
  if (flags.save_schedules.empty() && flags.report.empty()) return absl::OkStatus();
  HONE_RETURN_IF_ERROR(CheckPatterns(flags, job.runs_size()));
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse devices, client.Devices());
  v1::Device device;
  device.set_codegen_version(devices.codegen_version());
  for (const auto& entry : devices.classes()) {
    const absl::StatusOr<int> index = FindRun(job, entry.device_class().name());
    if (!index.ok()) continue;
    *device.mutable_device_class() = entry.device_class();
    HONE_RETURN_IF_ERROR(WriteSideOutputs(
        flags, job.runs(*index).summary(), device,
        [&](const std::string& pattern) { return PathFor(pattern, entry.device_class().name()); }));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status TuneOnServer(const TuneFlags& flags) {
  HONE_RETURN_IF_ERROR(RefuseLocalFlags(flags));
  HONE_RETURN_IF_ERROR(flags.CheckOutput());
  HONE_RETURN_IF_ERROR(CheckFilesAreDistinct(flags));
  HONE_ASSIGN_OR_RETURN(v1::JobSpec spec, SpecOf(flags));
  HONE_ASSIGN_OR_RETURN(const auto constant_files, AddConstants(flags.model_flags, spec));
  HONE_ASSIGN_OR_RETURN(FleetClient client, flags.server.Connect());
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse devices, client.Devices());
  HONE_RETURN_IF_ERROR(CheckPatterns(flags, ExpectedClasses(flags, devices)));
  HONE_ASSIGN_OR_RETURN(v1::Job job, client.Submit(std::move(spec), flags.model, constant_files));
  if (flags.detach) {
    flags.json ? PrintJson(JobJson(job)) : PrintLine(job.id());
    return absl::OkStatus();
  }

  PrintNote("submitted job " + job.id());
  HONE_ASSIGN_OR_RETURN(job, FollowUntilInterrupted(client, job.id()));
  absl::Status status = FetchAndReport(client, job, flags.output, flags.json);
  if (status.ok()) status = SaveSideOutputs(flags, client, job);
  if (!Interrupted()) return status;
  return absl::CancelledError(status.ok()
                                  ? "interrupted; the same command goes on from the finished trials"
                                  : status.message());
}

}  // namespace hone
