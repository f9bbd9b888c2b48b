#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "hone/v1/plan.pb.h"

namespace hone {

using Points = std::vector<v1::Plan::Point>;

// By block, the few values of a graph's sizes to tune for, the main one first: the typical ones,
// and some across the ranges. They meet the requirements on the way to the block, and their shares
// add up to how often a request runs it. A block that no point is known to reach has one with a
// share of 0; for the first block that is InvalidArgument. A graph without sizes has none.
absl::StatusOr<std::vector<Points>> ChoosePoints(const Graph& graph);

}  // namespace hone
