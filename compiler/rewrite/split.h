#pragma once

#include "compiler/rewrite/stage_graph.h"

namespace hone {

// Cuts a long reduction with few results into parts, which threads can share, and a reduction over
// those. The parts do not depend on the threads, so neither do the results. False if it is too
// short.
bool SplitReduction(StageGraph& graph, TensorId id);

}  // namespace hone
