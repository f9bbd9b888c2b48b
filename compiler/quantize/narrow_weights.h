#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Moves the decoding of narrow weights into the products and gathers that read them, so that
// FoldConstants does not widen them. A table of codes is packed, several to a byte.
void KeepWeightsNarrow(Graph& graph);

}  // namespace hone
