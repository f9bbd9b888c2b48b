#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Merges stages where no element comes to be computed twice: chains of maps into one, maps into the
// reductions that they follow, and maps into the only stage that reads them.
void Fuse(Graph& graph);

}  // namespace hone
