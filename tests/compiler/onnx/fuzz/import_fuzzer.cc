// Any bytes, as a model, give a graph or a refusal; and a small graph can be evaluated without
// reading out of bounds. The same holds with a range on each size that the model names.

#include <algorithm>
#include <cstring>

#include "compiler/ir/interpreter.h"
#include "compiler/onnx/import.h"
#include "tests/compiler/onnx/fuzz/input_file.h"
#include "tests/compiler/support/graphs.h"

namespace hone {
namespace {

bool IsSmall(const Graph& graph) {
  double work = 0;
  for (const Tensor& tensor : graph.tensors) {
    work += static_cast<double>(tensor.elements()) *
            static_cast<double>(ElementCount(tensor.inner_shape).value());
  }
  return work < 4000;
}

void Evaluate(const Graph& graph) {
  Interpreter interpreter(graph.tensors);
  for (const Port& input : graph.inputs) {
    Bytes zeros = Bytes::Allocate(graph[input.tensor].bytes());
    std::memset(zeros.mutable_data(), 0, zeros.size());
    interpreter.Bind(input.tensor, zeros);
  }
  for (const Port& output : graph.outputs) {
    const absl::Status status = interpreter.Evaluate(output.tensor).status();
    HONE_CHECK(status.ok() || absl::IsOutOfRange(status));
  }
}

ImportOptions WithRanges(const OnnxSummary& summary) {
  ImportOptions options;
  for (const OnnxSummary::Value& input : summary.inputs) {
    for (const std::string& dim : input.dims) {
      if (dim.find_first_not_of("0123456789?") != std::string::npos) options.dims[dim] = {0, 5};
    }
  }
  return options;
}

void EvaluateAt(int64_t size, const Graph& ranged) {
  const std::vector<int64_t> values(ranged.sizes.size(), size);
  const auto is_met = [&](const Requirement& requirement) {
    return requirement.condition.BindSizes(values).value() >= 0;
  };
  if (!std::ranges::all_of(ranged.requirements, is_met)) return;
  const Graph graph = Specialize(ranged, values);
  if (IsSmall(graph)) Evaluate(graph);
}

}  // namespace
}  // namespace hone

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::filesystem::path& path = hone::InputFile(data, size);
  const auto summary = hone::SummarizeOnnx(path);
  const auto model =
      hone::ImportOnnx(path, summary.ok() ? hone::WithRanges(*summary) : hone::ImportOptions());
  if (!model.ok()) return 0;
  HONE_CHECK(summary.ok());
  hone::EvaluateAt(3, model->graph);
  if (!model->graph.sizes.empty()) hone::EvaluateAt(0, model->graph);
  return 0;
}
