#pragma once

#include "compiler/rewrite/stage_graph.h"

namespace hone {

// Rewrites the contraction of `image` with the constant `weight` as Winograd's F(m x m, 3 x 3), for
// an m of 2 or 4. False, with nothing changed, unless it slides a 3 x 3 window by single steps.
bool RewriteAsWinograd(StageGraph& graph, TensorId id, const Expr& image, const Expr& weight,
                       int m);

}  // namespace hone
