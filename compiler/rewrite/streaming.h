#pragma once

#include "compiler/rewrite/stage_graph.h"

namespace hone {

// Lets a product with a softmax take its keys a block at a time, with a running maximum. No stage
// then holds more than a tile of the scores. False if the stage is no such product.
bool RewriteAsStreaming(StageGraph& graph, TensorId id);

// For a graph so rewritten: whether its scores may grow with the square of a long sequence.
bool MustStream(const StageGraph& graph);

}  // namespace hone
