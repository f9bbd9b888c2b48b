#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace hone {

// Subscripts can double with each reshape in a chain. Such a stage must end the chain, and not be
// merged with its neighbours.
bool HasLongSubscripts(const Tensor& stage);

// Keeps only these tensors, in this order, in which each must follow those that it reads.
void KeepInOrder(Graph& graph, const std::vector<TensorId>& order);

// Drops what no output needs, and replaces whatever reads nothing by a constant. Inputs stay.
void RemoveDeadTensors(Graph& graph);

// Makes each reader of a reshape, transpose, slice, broadcast or fill do that work in its own
// subscripts.
void InlineViews(Graph& graph);

}  // namespace hone
