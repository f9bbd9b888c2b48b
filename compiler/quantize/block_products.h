#pragma once

#include "compiler/quantize/graph_editor.h"

namespace hone {

// (code - zero_point) * scale, in the axes of a product. Only the code varies along the last.
struct BlockWeights {
  Expr code;        // an int8 from 0 to 15
  Expr zero_point;  // int32
  Expr scale;
};

// A product with the inner axes [blocks, terms] that quantises each block of its activations to
// int8, and sums each block in integers.
Tensor WithIntegerBlocks(GraphEditor& editor, Tensor stage, const Expr& activation,
                         const BlockWeights& weights);

// Does so where the file allows it. It runs after FuseSiblings, and leaves constants to fold.
void QuantizeBlocksWhereAllowed(Graph& graph);

}  // namespace hone
