#pragma once

#include <vector>

#include "compiler/graph/partition.h"
#include "hone/v1/plan.pb.h"

namespace hone {

// A model that is ready for schedules.
struct Model {
  v1::Plan plan;
  std::vector<Bytes> constants;  // by buffer of the plan; empty for the other kinds
};

// One call for each group, and one task for each distinct subgraph. The graph has been through
// AddOutputCopies.
Model MakePlan(const Graph& graph, const std::vector<Group>& groups);

}  // namespace hone
