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
  if (!flags.device.target.empty() || flags.device.threads || flags.device.gpu) {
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
  spec.mutable_states()->Assign(flags.model_flags.states.begin(), flags.model_flags.states.end());
  spec.set_seed(flags.seed.value_or(0));
  spec.set_priority(static_cast<int>(flags.priority.value_or(0)));
  spec.set_no_early_stop(flags.no_early_stop);
  return spec;
}

using ExtraFiles = std::map<std::string, Bytes>;  // by the names that the spec has for them

// Gives the files to upload.
absl::StatusOr<ExtraFiles> AddConstants(const ImportFlags& flags, v1::JobSpec& spec) {
  ExtraFiles files;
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

bool IsOnline(const v1::ListDevicesResponse::Class& entry) {
  return std::ranges::any_of(entry.workers(), [](const v1::WorkerStatus& worker) {
    return worker.state() <= v1::WorkerStatus::STATE_BUSY;
  });
}

size_t ExpectedClasses(const TuneFlags& flags, const v1::ListDevicesResponse& devices) {
  return flags.devices.empty() ? std::ranges::count_if(devices.classes(), IsOnline)
                               : flags.devices.size();
}

// Those that the job will have. If none is online yet, this machine stands for them.
absl::StatusOr<std::vector<v1::DeviceClass>> ClassesOfJob(const TuneFlags& flags,
                                                          const v1::ListDevicesResponse& devices) {
  std::vector<v1::DeviceClass> classes;
  for (const auto& entry : devices.classes()) {
    const bool is_named = std::ranges::count(flags.devices, entry.device_class().name()) > 0;
    if (flags.devices.empty() ? IsOnline(entry) : is_named) classes.push_back(entry.device_class());
  }
  if (!classes.empty()) return classes;
  HONE_ASSIGN_OR_RETURN(const v1::Device here, flags.device.Describe());
  return std::vector{here.device_class()};
}

// Runs a job without trials, which times the default schedules, and adds up its classes' times.
absl::StatusOr<std::vector<double>> TimeOnServer(const TuneFlags& flags, FleetClient& client,
                                                 v1::JobSpec spec, const ExtraFiles& files,
                                                 const v1::Plan& plan) {
  constexpr double kBudgetSeconds = 30;  // of which it takes only what the timing does
  spec.set_trials(0);
  spec.set_budget_seconds(kBudgetSeconds);
  HONE_ASSIGN_OR_RETURN(v1::Job job, client.Submit(std::move(spec), flags.model, files));
  HONE_ASSIGN_OR_RETURN(job, FollowJob(client, job.id()));
  HONE_RETURN_IF_ERROR(OutcomeOf(job));
  HONE_RETURN_IF_ERROR(client.Delete(job.id()));
  std::vector<double> seconds(plan.tasks_size());
  for (const v1::Job::Run& run : job.runs()) {
    if (!run.summary().timed_whole_model() || run.summary().subgraphs_size() != seconds.size()) {
      return absl::UnavailableError("the server could not time the model on " + run.device_class());
    }
    for (int i = 0; i < seconds.size(); ++i)
      seconds[i] += run.summary().subgraphs(i).default_seconds();
  }
  return seconds;
}

// The samples run here, so they go to no server.
absl::Status ChooseMixOfJob(const TuneFlags& flags, FleetClient& client,
                            const v1::ListDevicesResponse& devices, const ExtraFiles& files,
                            v1::JobSpec& spec) {
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::DeviceClass> classes, ClassesOfJob(flags, devices));
  HONE_ASSIGN_OR_RETURN(MixRequest request,
                        flags.precision.Request(flags.model_flags.samples, classes, flags.budget));
  if (!flags.detach) {
    request.timers.measure = [&](const v1::Plan& plan, const v1::PrecisionMix& mix) {
      v1::JobSpec uniform = spec;
      *uniform.mutable_mix() = mix;
      return TimeOnServer(flags, client, std::move(uniform), files, plan);
    };
  }
  HONE_ASSIGN_OR_RETURN(const LoadedModel loaded, flags.Load(MixChosenFor(std::move(request))));
  *spec.mutable_mix() = loaded.mix;
  return absl::OkStatus();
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
  for (const auto& entry : devices.classes()) {
    const absl::StatusOr<int> index = FindRun(job, entry.device_class().name());
    if (!index.ok()) continue;
    *device.mutable_device_class() = entry.device_class();
    device.set_codegen_version(entry.codegen_version());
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
  HONE_RETURN_IF_ERROR(flags.precision.Check(flags.model_flags.samples));
  HONE_ASSIGN_OR_RETURN(v1::JobSpec spec, SpecOf(flags));
  HONE_ASSIGN_OR_RETURN(const auto constant_files, AddConstants(flags.model_flags, spec));
  HONE_ASSIGN_OR_RETURN(FleetClient client, flags.server.Connect());
  HONE_ASSIGN_OR_RETURN(const v1::ListDevicesResponse devices, client.Devices());
  HONE_RETURN_IF_ERROR(CheckPatterns(flags, ExpectedClasses(flags, devices)));
  if (flags.precision.lowers()) {
    HONE_RETURN_IF_ERROR(ChooseMixOfJob(flags, client, devices, constant_files, spec));
  }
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
