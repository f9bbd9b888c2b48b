// Builds graphs by hand, without the importer.
#pragma once

#include "compiler/ir/graph.h"

namespace hone {

inline TensorId AddInput(Graph& graph, std::string name, DType type, Shape shape) {
  graph.inputs.push_back({name, graph.size(), std::vector<std::string>(shape.size())});
  return graph.Add({.name = std::move(name), .type = type, .shape = std::move(shape)});
}

inline TensorId AddConstant(Graph& graph, DType type, Shape shape, Bytes data) {
  HONE_CHECK(ElementCount(shape).value() * ByteSize(type) == data.size());
  return graph.Add({.kind = TensorKind::kConstant,
                    .type = type,
                    .shape = std::move(shape),
                    .data = std::move(data)});
}

inline TensorId AddReduce(Graph& graph, Shape shape, Shape inner_shape, Reducer reducer,
                          const Graph::InnerBody& term) {
  Tensor tensor{.kind = TensorKind::kReduce,
                .shape = std::move(shape),
                .inner_shape = std::move(inner_shape),
                .reducer = reducer};
  tensor.term = term(AxesOf(tensor.shape), AxesOf(tensor.inner_shape, tensor.rank()));
  tensor.type = tensor.term.type();
  tensor.value = Accumulator(tensor.type);
  return graph.Add(std::move(tensor));
}

// A range of one value gives that constant.
inline Index AddSize(Graph& graph, NamedSize size) {
  if (size.range.min == size.range.max) return size.range.min;
  graph.sizes.push_back(std::move(size));
  return Index::Size(static_cast<int>(graph.sizes.size()) - 1, graph.sizes.back().range);
}

// The graph with fixed shapes, for these values of its sizes. They must meet its requirements.
inline Graph Specialize(Graph graph, std::span<const int64_t> values) {
  HONE_CHECK(values.size() == graph.sizes.size());
  for (Tensor& tensor : graph.tensors) tensor.BindSizes(values);
  for (Port& output : graph.outputs) output.shape = BindSizes(output.shape, values);
  graph.sizes.clear();
  graph.requirements.clear();
  return graph;
}

}  // namespace hone
