#pragma once

#include <map>

#include "compiler/ir/subgraph.h"

namespace hone {

// By operand, what a forest needs in place of plain random numbers: a table of as many splits, that
// only leads to its own nodes, and keys that spread over its leaves. Empty for other subgraphs.
std::map<TensorId, Bytes> SyntheticForest(const Subgraph& subgraph);

}  // namespace hone
