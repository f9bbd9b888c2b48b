#pragma once

#include "compiler/ir/graph.h"

namespace hone {

// Shortens the epilogues that quantise an integer sum again: a bias of whole units joins the sum,
// and the scales become one factor. It runs after Fuse, and leaves constants to fold.
void ShortenRequantization(Graph& graph);

}  // namespace hone
