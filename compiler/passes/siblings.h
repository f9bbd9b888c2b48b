#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Makes one wider product of those that multiply the same activation by different weights, such as
// attention's three projections. Each of them becomes a view of its columns. Run it after layouts
// are chosen.
void FuseSiblings(Graph& graph);

}  // namespace hone
