#pragma once

#include <vector>

#include "compiler/ir/subgraph.h"
#include "compiler/passes/partition.h"

namespace hone {

// A group as a subgraph, and what to call it with.
struct Extracted {
  struct Operand {
    TensorId tensor;
    int64_t first_element;
  };

  Subgraph subgraph;
  std::vector<Operand> operands;
  std::vector<int> sizes;  // the graph's, by the subgraph's ids; empty if the ids are the same
};

// Operands become flat, and begin at the first element that is read. Groups that differ only in the
// shapes around them, or in where they read, thus give the same subgraph.
Extracted ExtractSubgraph(const Graph& graph, const Group& group);

}  // namespace hone
