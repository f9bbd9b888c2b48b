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

void Graph::RequireEqual(const Index& a, const Index& b, const std::string& message) {
  Require(a - b, message);
  Require(b - a, message);
}

Graph Specialize(Graph graph, std::span<const int64_t> values) {
  HONE_CHECK(values.size() == graph.sizes.size());
  for (Tensor& tensor : graph.tensors) tensor.BindSizes(values);
  for (Port& output : graph.outputs) output.shape = BindSizes(output.shape, values);
  graph.sizes.clear();
  graph.requirements.clear();
  return graph;
}

}  // namespace hone
