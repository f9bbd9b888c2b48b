#include <nlohmann/json.hpp>

#include "base/status_macros.h"
#include "cli/commands/commands.h"
#include "cli/flags/tune_flags.h"
#include "cli/interrupt.h"
#include "cli/local_measurer.h"
#include "cli/side_outputs.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/tune_report.h"
#include "compiler/backends.h"
#include "tuner/choose.h"
#include "tuner/time_defaults.h"
#include "tuner/tune.h"
#include "worker/devices/open_device.h"

namespace hone {
namespace {

// For the timing of one precision.
constexpr absl::Duration kTimingOfPrecision = absl::Milliseconds(700);

absl::StatusOr<MixSource> MixSourceOf(const TuneFlags& flags, const Backend& backend,
                                      Measurer& measurer) {
  if (!flags.precision.lowers()) return MixSource();
  HONE_ASSIGN_OR_RETURN(
      MixRequest request,
      flags.precision.Request(flags.model_flags.samples, {&measurer.device().device_class(), 1},
                              flags.budget));
  request.timers.measure = [&](const v1::Plan& plan, const v1::PrecisionMix&) {
    return TimeDefaults(plan, backend, measurer, kTimingOfPrecision);
  };
  return MixChosenFor(std::move(request));
}

absl::StatusOr<v1::TuneSummary> Search(const TuneFlags& flags, const v1::Plan& plan,
                                       const Backend& backend, Measurer& measurer, Cache& cache) {
  ProgressLine line;
  CatchFirstInterrupt();
  return Tune(plan, backend, measurer, cache,
              {.budget = flags.budget,
               .trials = flags.trials,
               .seed = static_cast<uint64_t>(flags.seed.value_or(0)),
               .early_stopping = !flags.no_early_stop,
               .interrupted = Interrupted,
               .progress = [&](const v1::TuneProgress& progress) { line.Show(progress); }});
}

absl::Status TuneHere(const TuneFlags& flags) {
  if (!flags.devices.empty() || flags.priority || flags.detach) {
    return absl::InvalidArgumentError("--device, --priority and --detach need --server");
  }
  HONE_RETURN_IF_ERROR(flags.CheckOutput());
  HONE_RETURN_IF_ERROR(CheckSideOutputs(flags));
  HONE_RETURN_IF_ERROR(flags.precision.Check(flags.model_flags.samples));
  HONE_ASSIGN_OR_RETURN(const v1::Device described, flags.device.Describe());
  const LocalWorkerOptions options{
      .device = described,
      .open = OpenDevice,
      .gpu = static_cast<int>(flags.device.gpu.value_or(0)),
      .roofline_patience = std::min(flags.budget.value_or(kDefaultBudget) / 4, kLongestTurn),
      .on_wait = [last = std::string()](const std::string& note) mutable {
        if (std::exchange(last, note) != note) PrintNote(note);
      }};
  HONE_ASSIGN_OR_RETURN(LocalWorker worker, LocalWorker::Create(options));
  const v1::Device device = worker.device();
  HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device.device_class()));
  auto measurer = std::make_unique<LocalMeasurer>(std::move(worker));
  HONE_ASSIGN_OR_RETURN(const MixSource mix_source, MixSourceOf(flags, *backend, *measurer));
  HONE_ASSIGN_OR_RETURN(LoadedModel loaded, flags.Load(mix_source));
  // Choosing precisions is part of the search, and loading the model is not.
  if (!mix_source) measurer->RestartClock();
  HONE_ASSIGN_OR_RETURN(Cache cache, OpenCache(flags.cache, true));
  const v1::Plan plan = loaded.model.plan;
  HONE_ASSIGN_OR_RETURN(v1::TuneSummary summary, Search(flags, plan, *backend, *measurer, cache));
  measurer.reset();
  if (mix_source) *summary.mutable_mix() = loaded.mix;
  if (summary.interrupted()) PrintNote("building the best so far; press Ctrl-C again to quit");

  const std::vector<v1::Choice> choices = ChoicesOf(summary);
  HONE_RETURN_IF_ERROR(flags.Build(std::move(loaded), choices, device.device_class()));
  HONE_RETURN_IF_ERROR(WriteSideOutputs(flags, summary, device, std::identity()));
  PrintWarnings(summary);
  if (flags.json) {
    Json object = SummaryJson(summary);
    AddLibraryFields(flags.output, object);
    PrintJson(object);
  } else {
    PrintSummary(summary);
    PrintLine(WroteLine(flags.output));
  }
  if (!Interrupted()) return absl::OkStatus();
  return absl::CancelledError("interrupted; the same command goes on from the finished trials");
}

}  // namespace

Command TuneCommand() {
  const auto flags = std::make_shared<TuneFlags>();
  Command command{
      .name = "tune",
      .summary = "Search for the fastest schedules by timing them, and build a library",
      .examples =
          {"hone tune resnet50.onnx -o resnet50.so",
           "hone tune encoder.onnx -o encoder.so --dim batch=1 --dim length=128 --budget 2m",
           "hone tune model.onnx -o model.so --samples requests/ --max-error 0.05",
           "hone tune model.onnx -o model.so --threads 1 --save-schedules model.schedules",
           "hone tune model.onnx -o 'out/{device}/model.so' --server 127.0.0.1:7070"},
      .run = [flags] { return flags->server.given() ? TuneOnServer(*flags) : TuneHere(*flags); }};
  flags->AddTo(command);
  command.arguments.insert(
      command.arguments.end(),
      {Duration("--budget", "Wall-clock limit, such as 30s, 10m or 2h (default: 60s)",
                flags->budget),
       Integer("--trials", "Limit on candidates measured", 0, 1'000'000'000, flags->trials),
       Integer("--seed", "Seed of the search's random choices", 0, INT64_MAX, flags->seed),
       Switch("--no-early-stop", "Use the whole budget, even when gains have ceased",
              flags->no_early_stop),
       Text("--save-schedules", "FILE", "Write the schedules, for hone compile --schedules",
            flags->save_schedules),
       Text("--report", "FILE.html", "Write a page with charts of the run", flags->report),
       TextList("--device", "CLASS", "A class of the server's (default: all that are online)",
                flags->devices),
       Integer("--priority", "From -5 to 5; each step doubles the share of the server's devices",
               -5, 5, flags->priority),
       Switch("--detach", "Print the job's id, and leave it to the server", flags->detach)});
  flags->server.AddTo(command);
  return command;
}

}  // namespace hone
