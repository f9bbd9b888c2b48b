#pragma once

#include <set>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"

namespace hone {

// A float64 value, and how far from it a plain float32 evaluation may land. The bound is zero where
// that evaluation is exact, and infinite where it may overflow or take another branch.
struct Bounded {
  double value = 0;
  double bound = 0;
};

// The elements of each tensor in a graph of maps and reductions. The products that read one of the
// `mixed` weights also get the error that a mixing algorithm may add.
std::vector<std::vector<Bounded>> EvaluateWithBounds(const Graph& graph,
                                                     std::span<const Bytes> inputs,
                                                     const std::set<TensorId>& mixed);

}  // namespace hone
