#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/passes/partition.h"
#include "hone/v1/plan.pb.h"

namespace hone {

// A model that is ready for schedules.
struct Model {
  v1::Plan plan;
  std::vector<Bytes> constants;  // by buffer of the plan; empty for the other kinds
};

// One call for each group, and one task for each distinct subgraph and point. The graph has been
// through AddOutputCopies.
absl::StatusOr<Model> MakePlan(const Graph& graph, const std::vector<Group>& groups);

// The tasks that can do a call: its own alone, unless it depends on the sizes.
std::vector<v1::Plan::Variant> VariantsOf(const v1::Plan::Call& call);

}  // namespace hone
