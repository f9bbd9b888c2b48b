#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/build_flags.h"
#include "cli/terminal/mix_report.h"
#include "compiler/backends.h"
#include "compiler/gpu/target.h"
#include "store/schedules_file.h"
#include "tuner/choose.h"

namespace hone {
namespace {

struct CompileFlags : BuildFlags {
  std::string schedules;
  bool require_tuned = false;
};

// The file decides the device, so that every machine builds the same bytes. Flags may only agree.
absl::Status CheckAgreement(const CompileFlags& flags, const std::string& target,
                            const v1::DeviceClass& tuned_for) {
  if ((flags.device.target.empty() || target == tuned_for.target()) &&
      flags.device.threads.value_or(tuned_for.threads()) == tuned_for.threads()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      flags.schedules, ": these schedules are for --target ", tuned_for.target(),
      gpu::NamesGpu(tuned_for.target()) ? "" : absl::StrCat(" --threads ", tuned_for.threads()),
      "\nleave those flags out, or tune again with the ones that you want"));
}

absl::Status RequireTuned(const CompileFlags& flags, const v1::Plan& plan,
                          std::span<const v1::Choice> choices, const std::string& device_class) {
  std::string missing;
  int count = 0;
  for (int task = 0; task < plan.tasks_size(); ++task) {
    if (choices[task].source() == v1::Choice::SOURCE_TUNED || ++count > 5) continue;
    HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(plan.tasks(task).subgraph()));
    absl::StrAppend(&missing, "\n  ", Describe(subgraph));
  }
  if (count == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      flags.model, ": ", flags.schedules.empty() ? "the cache" : flags.schedules,
      " has no tuned schedule for ", count, " of ", Counted(plan.tasks_size(), "subgraph"), " on ",
      device_class, missing, count > 5 ? "\n  ..." : "",
      "\nrun hone tune with the same flags, or leave out --require-tuned"));
}

void Report(const CompileFlags& flags, std::span<const v1::Choice> choices,
            const v1::DeviceClass& device_class, const v1::PrecisionMix& mix) {
  const auto count = [&](v1::Choice::Source source) {
    return std::ranges::count(choices, source, &v1::Choice::source);
  };
  const int64_t tuned = count(v1::Choice::SOURCE_TUNED);
  const int64_t predicted = count(v1::Choice::SOURCE_PREDICTED);
  const int64_t standard = count(v1::Choice::SOURCE_DEFAULT);
  if (flags.json) {
    Json object = {{"device_class", device_class.name()},
                   {"target", device_class.target()},
                   {"threads", device_class.threads()},
                   {"subgraphs", choices.size()},
                   {"subgraphs_tuned", tuned},
                   {"subgraphs_predicted", predicted},
                   {"subgraphs_default", standard}};
    AddMixFields(mix, object);
    AddLibraryFields(flags.output, object);
    PrintJson(object);
    return;
  }
  PrintMix(mix);
  PrintLine(absl::StrCat(Counted(std::ssize(choices), "subgraph"), " for ", device_class.target(),
                         gpu::NamesGpu(device_class.target())
                             ? ""
                             : " with " + Counted(device_class.threads(), "thread"),
                         ": ", tuned, " tuned, ", predicted, " predicted, ", standard, " default"));
  PrintLine(WroteLine(flags.output));
}

absl::StatusOr<MixSource> MixSourceOf(const CompileFlags& flags,
                                      const std::optional<SchedulesFile>& file,
                                      const v1::DeviceClass& device_class) {
  if (file) {
    return [&](const Graph&, const std::string& hash) -> absl::StatusOr<v1::PrecisionMix> {
      HONE_ASSIGN_OR_RETURN(v1::PrecisionMix mix, file->MixFor(hash));
      HONE_RETURN_IF_ERROR(flags.precision.CheckAgreement(mix, flags.schedules));
      return mix;
    };
  }
  if (!flags.precision.lowers()) return MixSource();
  const std::string& samples = flags.model_flags.samples;
  HONE_RETURN_IF_ERROR(flags.precision.Check(samples));
  HONE_ASSIGN_OR_RETURN(MixRequest request,
                        flags.precision.Request(samples, {&device_class, 1}, std::nullopt));
  return MixChosenFor(std::move(request));
}

absl::Status Compile(const CompileFlags& flags) {
  HONE_RETURN_IF_ERROR(flags.CheckOutput());
  HONE_RETURN_IF_ERROR(CheckIsNot(flags.output, flags.schedules, "the schedules file"));
  HONE_ASSIGN_OR_RETURN(v1::Device device, flags.device.Describe());
  std::optional<SchedulesFile> file;
  if (!flags.schedules.empty()) {
    HONE_ASSIGN_OR_RETURN(file, SchedulesFile::Read(flags.schedules));
    HONE_RETURN_IF_ERROR(
        CheckAgreement(flags, device.device_class().target(), file->device().device_class()));
    device = file->device();
  }
  HONE_ASSIGN_OR_RETURN(Cache cache,
                        file ? Cache::Open(":memory:") : OpenCache(flags.cache, false));
  HONE_ASSIGN_OR_RETURN(const MixSource mix_source,
                        MixSourceOf(flags, file, device.device_class()));
  HONE_ASSIGN_OR_RETURN(LoadedModel loaded, flags.Load(mix_source));
  const v1::PrecisionMix mix = loaded.mix;
  const v1::Plan& plan = loaded.model.plan;
  HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device.device_class()));
  HONE_ASSIGN_OR_RETURN(
      const std::vector<v1::Choice> choices,
      file ? file->ChoicesFor(plan) : ChooseSchedules(plan, *backend, device, cache));
  if (flags.require_tuned) {
    HONE_RETURN_IF_ERROR(RequireTuned(flags, plan, choices, device.device_class().name()));
  }
  HONE_RETURN_IF_ERROR(flags.Build(std::move(loaded), choices, device.device_class()));
  Report(flags, choices, device.device_class(), mix);
  return absl::OkStatus();
}

}  // namespace

Command CompileCommand() {
  const auto flags = std::make_shared<CompileFlags>();
  Command command{
      .name = "compile",
      .summary = "Build a library from the best schedules known, without timing anything",
      .examples =
          {"hone compile model.onnx -o model.so",
           "hone compile model.onnx -o arm/model.so --target aarch64 --threads 4",
           "hone compile model.onnx -o model.so --schedules model.schedules --require-tuned"},
      .run = [flags] { return Compile(*flags); }};
  flags->AddTo(command);
  command.arguments.insert(
      command.arguments.end(),
      {Text("--schedules", "FILE", "Build from this file of hone tune's, and not from the cache",
            flags->schedules),
       Switch("--require-tuned", "Fail if any subgraph has no measured schedule",
              flags->require_tuned)});
  return command;
}

}  // namespace hone
