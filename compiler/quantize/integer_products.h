#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Where both operands of a product are dequantised, takes their scales and zero points out of the
// sum, which leaves one of uint8 times int8. It runs after InlineViews and before FoldConstants.
void HoistScales(Graph& graph);

}  // namespace hone
