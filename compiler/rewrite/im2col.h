#pragma once

#include "compiler/rewrite/stage_graph.h"

namespace hone {

// Copies each window of `image` into a row, which makes its convolution with `weight` a plain
// matrix product. False, with nothing changed, if there is no window or no row would be read twice.
bool RewriteAsIm2col(StageGraph& graph, TensorId id, const Expr& image, const Expr& weight);

}  // namespace hone
