#pragma once

#include "compiler/rewrite/stage_graph.h"

namespace hone {

// Rewrites a product with constant weights as seven of an eighth of its size, if it is large.
bool RewriteAsStrassen(StageGraph& graph, TensorId id, const Contraction& product);

}  // namespace hone
