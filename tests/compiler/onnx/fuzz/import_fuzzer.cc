// Any bytes, as a model, give a graph or a refusal; and a small graph can be evaluated without
// reading out of bounds.

#include <cstring>

#include "compiler/ir/interpreter.h"
#include "compiler/onnx/import.h"
#include "tests/compiler/onnx/fuzz/input_file.h"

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

}  // namespace
}  // namespace hone

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::filesystem::path& path = hone::InputFile(data, size);
  const bool is_summarized = hone::SummarizeOnnx(path).ok();
  const auto model = hone::ImportOnnx(path);
  if (!model.ok()) return 0;
  HONE_CHECK(is_summarized);
  if (hone::IsSmall(model->graph)) hone::Evaluate(model->graph);
  return 0;
}
