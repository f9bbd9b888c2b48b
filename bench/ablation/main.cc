// What each technique contributes: builds a model with one more of them at a time, with untuned
// schedules, and times the libraries in turn.
//
//   hone-ablation MODEL.onnx FOLDER THREADS [NAME=SIZE]...

#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include "base/statistics.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"
#include "compiler/cpu/jit/run_once.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/build_library.h"
#include "compiler/library/library.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/fold_constants.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/layouts.h"
#include "compiler/passes/outputs.h"
#include "compiler/passes/simplify.h"

namespace hone {
namespace {

constexpr int kRounds = 5;

enum Level : uint8_t { kScalar, kVectors, kTiles, kFusion, kAlgorithms, kThreads };
constexpr const char* kNames[] = {"scalar", "vectors", "tiles", "fusion", "algorithms", "threads"};

absl::StatusOr<Model> Unfused(Graph graph) {
  InlineViews(graph);
  HONE_RETURN_IF_ERROR(FoldConstants(graph, RunOnce));
  AddOutputCopies(graph);
  ChooseLayouts(graph);
  ElideOutputCopies(graph);
  return MakePlan(graph, SingleStages(graph));
}

Schedule ScheduleAt(Level level, const Subgraph& subgraph, const Target& target, int threads) {
  const ScheduleSpace space(subgraph, target, threads);
  if (level >= kAlgorithms) return space.Default();
  Schedule schedule = space.DirectDefault();
  if (level >= kTiles) return schedule;
  // Weights stay packed, so that each step changes one thing.
  for (StageSchedule& stage : schedule.stages) {
    if (stage.registers.empty() && stage.vector_axis < 0) continue;
    stage = {.vector_axis = level == kScalar ? -1 : stage.vector_axis,
             .registers = std::vector<int64_t>(stage.registers.size(), 1),
             .tile = std::vector<int64_t>(stage.registers.size(), 0),
             .packing = level == kScalar ? Packing::kNone : stage.packing};
  }
  return schedule;
}

absl::StatusOr<Library> Build(Level level, const Graph& graph, const std::string& path,
                              int threads) {
  HONE_ASSIGN_OR_RETURN(const Target target, ResolveTarget("host"));
  HONE_ASSIGN_OR_RETURN(Model model, level < kFusion ? Unfused(graph) : PlanModel(graph));
  for (v1::Plan::Task& task : *model.plan.mutable_tasks()) {
    HONE_ASSIGN_OR_RETURN(const Subgraph subgraph, ParseSubgraph(task.subgraph()));
    task.set_schedule(ToText(ScheduleAt(level, subgraph, target, threads)));
  }
  HONE_RETURN_IF_ERROR(BuildLibrary(model, {.target = target, .threads = threads}, path));
  return Library::Open(path, threads);
}

absl::Status Run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 3) {
    return absl::InvalidArgumentError(
        "usage: hone-ablation MODEL.onnx FOLDER THREADS [NAME=SIZE]...");
  }
  HONE_ASSIGN_OR_RETURN(const ImportOptions options,
                        ParseImportOptions(std::span(arguments).subspan(3), {}, {}));
  HONE_ASSIGN_OR_RETURN(const ImportedModel imported, ImportOnnx(arguments[0], options));
  std::vector<Library> libraries;
  for (int level = kScalar; level <= kThreads; ++level) {
    const int threads = level == kThreads ? std::stoi(arguments[2]) : 1;
    HONE_ASSIGN_OR_RETURN(Library library,
                          Build(static_cast<Level>(level), imported.graph,
                                arguments[1] + "/" + kNames[level] + ".so", threads));
    libraries.push_back(std::move(library));
  }
  std::vector<Bytes> zeros;
  for (const LibraryTensor& input : libraries[0].inputs()) {
    zeros.push_back(Bytes::Copy(std::string(input.bytes(), 0).data(), input.bytes()));
  }
  std::vector<std::vector<double>> seconds(libraries.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t level = 0; level < libraries.size(); ++level) {
      if (level > kVectors)
        HONE_RETURN_IF_ERROR(libraries[level].Run(zeros).status());  // to warm up
      const Stopwatch watch;
      HONE_RETURN_IF_ERROR(libraries[level].Run(zeros).status());
      seconds[level].push_back(watch.Seconds());
    }
  }
  for (size_t level = 0; level < libraries.size(); ++level) {
    std::printf("%-10s %9.2f ms\n", kNames[level], 1e3 * Median(seconds[level]));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  const absl::Status status = hone::Run({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return status.ok() ? 0 : 1;
}
