#include "compiler/ir/graph.h"

#include <algorithm>

namespace hone {

TensorId Graph::Add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return size() - 1;
}

TensorId Graph::AddMap(Shape shape, const Body& value) {
  Tensor tensor{.kind = TensorKind::kMap, .shape = std::move(shape)};
  tensor.value = value(AxesOf(tensor.shape));
  tensor.type = tensor.value.type();
  return Add(std::move(tensor));
}

Expr Graph::At(TensorId id, Indices indices) const {
  HONE_CHECK(indices.size() == tensors[id].shape.size());
  return Load(id, tensors[id].type, std::move(indices));
}

void Graph::Require(const Index& condition, const std::string& message) {
  if (condition.range().min < 0 &&
      std::ranges::count(requirements, condition, &Requirement::condition) == 0) {
    requirements.push_back({condition, message});
  }
}

void KeepInOrder(Graph& graph, const std::vector<TensorId>& order) {
  std::vector<Tensor> kept;
  std::vector<TensorId> new_ids(graph.size());
  for (const TensorId id : order) {
    new_ids[id] = static_cast<TensorId>(kept.size());
    kept.push_back(std::move(graph[id]));
    RenumberLoads(kept.back(), [&](TensorId old_id) { return new_ids[old_id]; });
  }
  graph.tensors = std::move(kept);
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) port.tensor = new_ids[port.tensor];
  }
}

}  // namespace hone
