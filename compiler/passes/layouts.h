#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Orders each stage's axes as those of its main input lie in memory, with the axes that only its
// weights have innermost. Convolutional networks thus come out with their channels last. The
// graph's outputs keep their order.
void ChooseLayouts(Graph& graph);

}  // namespace hone
