#pragma once

#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// By tensor, the shortcuts that its stage must do without. Each result is followed to its readers.
std::vector<Strictness> StrictnessOf(const Graph& graph);

}  // namespace hone
