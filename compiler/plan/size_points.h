#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "hone/v1/plan.pb.h"

namespace hone {

using Points = std::vector<v1::Plan::Point>;

// The few values of a graph's sizes to tune for, the main one first: the typical ones, and some
// across the ranges. All meet its requirements, and it is InvalidArgument if none is found that
// does. Empty for a graph without sizes.
absl::StatusOr<Points> ChoosePoints(const Graph& graph);

}  // namespace hone
