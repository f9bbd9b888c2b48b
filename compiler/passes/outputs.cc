#include "compiler/passes/outputs.h"

#include <vector>

#include "compiler/passes/axes.h"
#include "compiler/passes/simplify.h"

namespace hone {

void AddOutputCopies(Graph& graph) {
  graph.ForEachExit([&](Port& output, BlockId block) {
    output.shape = graph[output.tensor].shape;
    std::vector<int> nodes = graph[output.tensor].nodes;
    output.tensor = graph.AddMap(
        output.shape, [&](const Indices& axes) { return graph.At(output.tensor, axes); });
    graph[output.tensor].name = output.name;
    graph[output.tensor].block = block;
    graph[output.tensor].nodes = std::move(nodes);
  });
  RemoveDeadTensors(graph);
}

void ElideOutputCopies(Graph& graph) {
  std::vector<bool> taken(graph.size());
  size_t seen = 0;
  graph.ForEachExit([&](Port& output, BlockId) {
    // Each output needs a buffer of its own, but blocks only read theirs.
    const bool is_port = seen++ < graph.outputs.size();
    const Tensor& copy = graph[output.tensor];
    if (!copy.is_stage() || copy.value->op != Op::kLoad) return;
    const TensorId source = copy.value->tensor;
    if (graph[source].is_stage() && !(is_port && taken[source]) &&
        ElementCount(graph[source].shape) == ElementCount(copy.shape) &&
        AddressOf(copy.value, graph.tensors) == Flatten(AxesOf(copy.shape), copy.shape)) {
      taken[source] = true;
      output.tensor = source;
    }
  });
  RemoveDeadTensors(graph);
}

}  // namespace hone
