#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Subscripts can double with each reshape in a chain. Such a stage must end the chain, and not be
// merged with its neighbours.
bool HasLongSubscripts(const Tensor& stage);

// Drops what no output needs, and replaces whatever reads nothing by a constant. Inputs stay.
void RemoveDeadTensors(Graph& graph);

// Makes each reader of a reshape, transpose, slice, broadcast or fill do that work in its own
// subscripts.
void InlineViews(Graph& graph);

}  // namespace hone
