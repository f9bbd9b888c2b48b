#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/statistics.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "cli/commands/commands.h"
#include "cli/flags/build_flags.h"
#include "cli/library_sizes.h"
#include "cli/terminal/output.h"
#include "cli/trace.h"
#include "compiler/backends.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/build_library.h"
#include "compiler/library/library.h"
#include "runtime/cpu/machine.h"
#include "worker/cpu/host.h"
#include "worker/devices/open_device.h"
#include "worker/synthetic_inputs.h"

namespace hone {
namespace {

constexpr double kDefaultSeconds = 2;
constexpr int kFewestRuns = 10;
constexpr int kMostRuns = 100'000;

struct BenchFlags {
  std::string library;
  std::vector<std::string> dims;
  std::optional<int64_t> threads;
  std::optional<int64_t> gpu;
  std::optional<int64_t> runs;
  std::string trace;
  bool json = false;
};

struct Timings {
  std::vector<double> runs;
  std::vector<std::vector<double>> by_subgraph;
};

// Whole runs are timed without the profiler's clock reads; every other one is followed by a
// profile.
absl::StatusOr<Timings> Time(Library& library, std::optional<int64_t> runs) {
  std::vector<Bytes> memory;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const LibraryTensor& input : library.inputs()) {
    // Zeros are valid as any index, but as a mask they would hide all the work.
    const int64_t count = input.bytes() / ByteSize(input.type);
    Bytes& values = memory.emplace_back(SyntheticValues(input.type, count, -1, 1, 1));
    for (int64_t i = 0; i < count && !IsFloat(input.type) && input.name.ends_with("mask"); ++i) {
      Scalar::FromInteger(input.type, 1).Write(values.mutable_data(), i);
    }
    inputs.push_back(values.data());
  }
  for (const LibraryTensor& output : library.outputs()) {
    const bool is_late = library.IsSizedByData(static_cast<int>(outputs.size()));
    outputs.push_back(
        is_late ? nullptr : memory.emplace_back(Bytes::Allocate(output.bytes())).mutable_data());
  }
  for (int warm_up = 0; warm_up < 2; ++warm_up) {
    HONE_RETURN_IF_ERROR(library.LoadState(inputs));
    HONE_RETURN_IF_ERROR(library.Run(inputs, outputs));
  }

  Timings timings;
  const Stopwatch total;
  for (int run = 0; run < runs.value_or(kMostRuns); ++run) {
    if (!runs && run >= kFewestRuns && total.Seconds() > kDefaultSeconds) break;
    HONE_RETURN_IF_ERROR(library.LoadState(inputs));
    const Stopwatch watch;
    const absl::Status status = library.Run(inputs, outputs);
    timings.runs.push_back(watch.Seconds());
    HONE_RETURN_IF_ERROR(status);
    if (run % 2 != 0) continue;
    HONE_RETURN_IF_ERROR(library.LoadState(inputs));
    HONE_ASSIGN_OR_RETURN(const std::vector<double> profile, library.Profile(inputs, outputs));
    timings.by_subgraph.resize(profile.size());
    for (size_t i = 0; i < profile.size(); ++i) timings.by_subgraph[i].push_back(profile[i]);
  }
  return timings;
}

// This machine, with the vectors that the library uses.
absl::StatusOr<v1::Device> MeasureDevice(const std::string& target_name, int threads, int gpu) {
  if (gpu::NamesGpu(target_name)) {
    HONE_ASSIGN_OR_RETURN(v1::Device device, DescribeTarget(target_name, std::nullopt, gpu));
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Device> opened,
                          OpenDevice(device.device_class(), gpu));
    *device.mutable_roofline() = opened->MeasureRoofline();
    return device;
  }
  HONE_ASSIGN_OR_RETURN(const Target host, ResolveTarget("host"));
  HONE_ASSIGN_OR_RETURN(Target target, ResolveTarget(target_name));
  target.l2_bytes = host.l2_bytes;
  target.l3_bytes = host.l3_bytes;
  v1::Device device = DescribeDevice(target, threads);
  *device.mutable_roofline() = MeasureRoofline(target, threads);
  return device;
}

// Of one call at these sizes. Nothing if it depends on data, or the call may not run just once.
std::optional<Workload> WorkAt(const Json& entry, const SizeValues& sizes) {
  const bool is_known = entry.contains("sizes") ? !entry["sizes"].is_null() : sizes.empty();
  if (!is_known) return std::nullopt;
  if (!entry.contains("definition")) {
    return Workload{entry.at("flops"),
                    entry.at("constant_bytes"),
                    entry.at("activation_bytes"),
                    entry.value("byte_share", 0.0),
                    entry.value("bfloat16_share", 0.0),
                    entry.value("half_weight_share", 0.0)};
  }
  absl::StatusOr<Subgraph> subgraph = ParseSubgraph(entry["definition"].get<std::string>());
  if (!subgraph.ok()) return std::nullopt;
  for (SizeUse& size : subgraph->sizes) size.tuned_at = sizes.at(entry["sizes"].at(size.id));
  return WorkloadOf(*subgraph);
}

Json SubgraphsJson(const Json& info, const SizeValues& sizes, const Timings& timings,
                   const Backend& backend, const v1::Device& device) {
  std::vector<double> seconds(timings.by_subgraph.size());
  std::ranges::transform(timings.by_subgraph, seconds.begin(),
                         [](const auto& runs) { return std::max(Median(runs), 1e-12); });
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  std::vector<size_t> order(seconds.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return -seconds[i]; });
  const bool work_varies = !info.at("ranges").empty() || info.value("has_control_flow", false);
  Json rows = Json::array();
  for (const size_t i : order) {
    // A variant for other sizes, or a branch not taken.
    if (work_varies && std::ranges::max(timings.by_subgraph[i]) == 0) continue;
    const Json& entry = info.at("subgraphs").at(i);
    rows.push_back({{"index", i},
                    {"label", entry.at("label")},
                    {"key", entry.at("key")},
                    {"operators", OperatorsOf(entry)},
                    {"nodes", entry.value("nodes", Json::array({FirstNodeOf(entry)}))},
                    {"modules", entry.value("modules", Json::object())},
                    {"count", entry.at("count")},
                    {"ms", 1e3 * seconds[i]},
                    {"share", seconds[i] / total},
                    {"gflops", nullptr},
                    {"roofline_share", nullptr},
                    {"schedule", entry.at("schedule")}});
    if (const std::optional<Workload> work = WorkAt(entry, sizes)) {
      const double each = seconds[i] / entry.at("count").get<double>();
      rows.back()["gflops"] = work->flops / each / 1e9;
      rows.back()["roofline_share"] =
          backend.RooflineSeconds(*work, device.roofline(), info.at("weight_bytes")) / each;
    }
  }
  return rows;
}

void PrintReport(const Json& report) {
  const auto time = [](const Json& ms) { return FormatSeconds(ms.get<double>() / 1e3); };
  const auto percent = [](const Json& share) {
    return share.is_null() ? "-" : absl::StrFormat("%.0f%%", 100 * share.get<double>());
  };
  const auto rate = [](const Json& gflops) {
    return gflops.is_null() ? "-" : absl::StrFormat("%.1f", gflops.get<double>());
  };
  Table table({">#", "~operators", "~node", "~?extents", ">calls", ">time", ">share", ">?GFLOP/s",
               ">roofline"});
  ModuleTimes modules;
  for (const Json& row : report["subgraphs"]) {
    table.AddRow({row["index"].dump(), row["operators"], FirstNodeOf(row), ExtentsIn(row["label"]),
                  row["count"].dump(), time(row["ms"]), percent(row["share"]), rate(row["gflops"]),
                  percent(row["roofline_share"])});
    modules.Add(row["modules"].get<std::map<std::string, int>>(), row["ms"]);
  }
  table.Print();
  PrintModules(modules);
  PrintLine(absl::StrFormat("\nRoofline %s: %.0f GFLOP/s, %.1f GB/s from memory",
                            report["gpu"].is_null() ? "with " + Counted(report["threads"], "thread")
                                                    : "of " + Printable(report["gpu"]),
                            report["peak_gflops"].get<double>(),
                            report["memory_gb_per_second"].get<double>()));
  if (!report["sizes"].empty()) PrintLine("Sizes: " + ToText(report["sizes"].get<SizeValues>()));
  PrintLine(absl::StrCat("Median ", time(report["median_ms"]), " over ",
                         Counted(report["runs"], "run"), " (fastest ", time(report["min_ms"]),
                         ", 10% to 90%: ", time(report["p10_ms"]), " to ", time(report["p90_ms"]),
                         ")"));
}

absl::StatusOr<SizeValues> SetSizesFromFlags(Library& library,
                                             const std::vector<std::string>& dims) {
  HONE_ASSIGN_OR_RETURN(const ImportOptions options, ParseImportOptions({.dims = dims}));
  HONE_ASSIGN_OR_RETURN(const SizeValues chosen, ChosenSizes(library.description(), options.dims));
  if (chosen.size() == options.dims.size()) return SetSizes(library, chosen);
  return absl::InvalidArgumentError("--dim: give the one size to time, not a range");
}

absl::Status CheckTrace(const BenchFlags& flags, const Json& info) {
  HONE_RETURN_IF_ERROR(CheckIsNot(flags.trace, flags.library, "the library"));
  HONE_RETURN_IF_ERROR(CheckIsNot(flags.trace, HeaderPath(flags.library), "the library's header"));
  if (info.contains("calls")) return absl::OkStatus();
  return absl::InvalidArgumentError(
      flags.library + ": it does not record the order of its calls\nbuild it again for --trace");
}

absl::Status Bench(const BenchFlags& flags) {
  HONE_ASSIGN_OR_RETURN(Library library,
                        Library::Open(flags.library, static_cast<int>(flags.threads.value_or(0)), 0,
                                      static_cast<int>(flags.gpu.value_or(0))));
  library.ShowStateAsPorts();
  HONE_ASSIGN_OR_RETURN(const SizeValues sizes, SetSizesFromFlags(library, flags.dims));
  const Json info = Json::parse(library.info());
  const auto threads = static_cast<int>(
      flags.threads.value_or(std::min(info.at("threads").get<int>(), hone_allowed_cpus())));
  if (!flags.trace.empty()) HONE_RETURN_IF_ERROR(CheckTrace(flags, info));
  const OthersLoad others;
  HONE_ASSIGN_OR_RETURN(const v1::Device device,
                        MeasureDevice(info.at("target").get<std::string>(), threads,
                                      static_cast<int>(flags.gpu.value_or(0))));
  HONE_ASSIGN_OR_RETURN(const auto backend, BackendFor(device.device_class()));
  HONE_ASSIGN_OR_RETURN(const Timings timings, Time(library, flags.runs));
  const double busy_cpus = others.Cpus();
  // Others also share caches and memory, so they disturb a run before they take its cores.
  if (busy_cpus > std::max(0.3, (hone_allowed_cpus() - threads) / 2.0)) {
    PrintNote(absl::StrFormat(
        "warning: other processes kept %.1f CPUs busy, so these times may be too long", busy_cpus));
  }
  const Json report = {
      {"library", flags.library},
      {"threads", threads},
      {"gpu",
       gpu::NamesGpu(device.device_class().target()) ? Json(device.device_class().cpu()) : Json()},
      {"sizes", sizes},
      {"runs", timings.runs.size()},
      {"median_ms", 1e3 * Median(timings.runs)},
      {"min_ms", 1e3 * Quantile(timings.runs, 0)},
      {"p10_ms", 1e3 * Quantile(timings.runs, 0.1)},
      {"p90_ms", 1e3 * Quantile(timings.runs, 0.9)},
      {"peak_gflops", device.roofline().flops_per_second() / 1e9},
      {"memory_gb_per_second", device.roofline().memory_bytes_per_second() / 1e9},
      {"busy_cpus", busy_cpus},
      {"subgraphs", SubgraphsJson(info, sizes, timings, *backend, device)}};
  if (!flags.trace.empty()) {
    HONE_RETURN_IF_ERROR(WriteFileAtomically(flags.trace, TraceOf(info, report["subgraphs"])));
  }
  flags.json ? PrintJson(report) : PrintReport(report);
  return absl::OkStatus();
}

}  // namespace

Command BenchCommand() {
  const auto flags = std::make_shared<BenchFlags>();
  return {
      .name = "bench",
      .summary = "Time a library, as a whole and by subgraph",
      .examples = {"hone bench model.so", "hone bench model.so --threads 1 --runs 100 --json",
                   "hone bench encoder.so --dim batch=8 --dim length=37"},
      .arguments = {Positional("LIBRARY", "The library", flags->library),
                    TextList("--dim", "NAME=SIZE",
                             "The value of a size with a range (default: the main one tuned for)",
                             flags->dims),
                    ThreadsFlag(flags->threads), GpuFlag(flags->gpu),
                    Integer("--runs", "Runs to time (default: as many as fit in 2 s)", 1,
                            10'000'000, flags->runs),
                    Text("--trace", "FILE.json", "Write a trace of one run, for Perfetto",
                         flags->trace),
                    JsonFlag(flags->json)},
      .run = [flags] { return Bench(*flags); }};
}

}  // namespace hone
