#include "compiler/calibrate/probe.h"

#include "absl/strings/str_cat.h"
#include "base/parallel.h"
#include "base/status_macros.h"
#include "base/temporaries.h"
#include "compiler/cpu/space/space.h"
#include "compiler/cpu/targets.h"
#include "compiler/library/build_library.h"
#include "compiler/model.h"
#include "compiler/onnx/refusal.h"
#include "compiler/usable_cores.h"
#include "compiler/verify/verify.h"

namespace hone {

absl::StatusOr<Probe> Probe::Build(Graph graph) {
  // Each run then draws the same random numbers.
  for (Block& block : graph.blocks) {
    for (const Block::Draw& draw : std::exchange(block.draws, {})) {
      block.assignments.push_back({draw.size, draw.stream & INT16_MAX});
    }
  }
  HONE_ASSIGN_OR_RETURN(const Target host, ResolveTarget("host"));
  HONE_ASSIGN_OR_RETURN(Model model, PlanOptimized(std::move(graph)));
  const int threads = UsableCores();
  HONE_RETURN_IF_ERROR(ParallelFor(model.plan.tasks_size(), threads, [&](int64_t i) {
    v1::Plan::Task& task = *model.plan.mutable_tasks(static_cast<int>(i));
    const absl::StatusOr<Subgraph> subgraph = ParseSubgraph(task.subgraph());
    if (subgraph.ok()) task.set_schedule(ToText(ScheduleSpace(*subgraph, host, threads).Default()));
    return subgraph.status();
  }));
  HONE_ASSIGN_OR_RETURN(const ScratchFolder folder, ScratchFolder::Create());
  const std::filesystem::path path = folder.path() / "probe.so";
  HONE_RETURN_IF_ERROR(BuildLibrary(model, {.target = host, .threads = threads}, path));
  HONE_ASSIGN_OR_RETURN(Library library, Library::Open(path));
  return Probe(std::move(library));
}

absl::Status Probe::SetState(const SampleRequest& sample) {
  std::vector<std::vector<int64_t>> shapes;
  std::vector<const void*> data;
  for (const LibraryState& state : library_.description().states) {
    const auto found = sample.arrays.find(state.input.name);
    if (found == sample.arrays.end()) continue;
    const TensorData& array = found->second;
    if (array.type != state.input.type || array.shape.size() != state.input.shape.size()) break;
    shapes.push_back(array.shape);
    data.push_back(array.data.data());
  }
  if (!shapes.empty() && shapes.size() < library_.description().states.size()) {
    return absl::InvalidArgumentError(
        "it must give all of the states, as the model has them, or none");
  }
  return library_.SetState(shapes, data);
}

absl::StatusOr<std::vector<TensorData>> Probe::Run(const SampleRequest& sample,
                                                   const std::optional<TensorData>& extra) {
  const auto refuse = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(onnx::Printable(sample.label), ": ", cause));
  };
  std::vector<std::vector<int64_t>> shapes;
  std::vector<Bytes> inputs;
  for (const LibraryTensor& port : library_.inputs()) {
    const auto found = sample.arrays.find(port.name);
    const bool is_extra = extra && inputs.size() + 1 == library_.inputs().size();
    if (!is_extra && found == sample.arrays.end()) {
      return refuse(onnx::Join({"it lacks the input ", onnx::Quoted{port.name}}));
    }
    const TensorData& array = is_extra ? *extra : found->second;
    if (array.type != port.type && !(IsCode(port.type) && array.type == DType::kUint8)) {
      return refuse(onnx::Join({"its ", onnx::Quoted{port.name}, " is ", array.type,
                                ", but the model takes ", port.type, "\nconvert it with astype"}));
    }
    shapes.push_back(array.shape);
    inputs.push_back(Bytes::Copy(array.data.data(), array.data.size()));  // aligned
  }
  absl::Status fits = SetState(sample);
  if (fits.ok()) fits = library_.SetShapes(shapes);
  if (!fits.ok()) return refuse(fits.message());
  const absl::StatusOr<std::vector<Bytes>> data = library_.Run(inputs);
  if (!data.ok()) return refuse(data.status().message());
  std::vector<TensorData> outputs;
  for (const LibraryTensor& port : library_.outputs()) {
    outputs.push_back({port.type, port.shape, (*data)[outputs.size()]});
  }
  return outputs;
}

double ErrorOf(std::span<const TensorData> actual, std::span<const TensorData> expected) {
  double largest = 0;
  for (size_t k = 0; k < expected.size(); ++k) {
    largest =
        std::max(largest, Compare("", expected[k].type, actual[k].data, expected[k].data, 0).error);
  }
  return largest;
}

}  // namespace hone
