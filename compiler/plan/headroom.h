#pragma once

#include "compiler/passes/partition.h"

namespace hone {

// Subgraph::headroom for the group, from a sample of its weights. 0 if it has none of int8.
int HeadroomOf(const Graph& graph, const Group& group);

}  // namespace hone
