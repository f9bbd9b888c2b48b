#pragma once

#include <vector>

#include "compiler/ir/subgraph.h"
#include "compiler/plan/size_points.h"

namespace hone {

struct Variant {
  Subgraph subgraph;
  double share = 0;  // how often a request runs it
};

// The subgraph at each of a few points, which are far enough apart to want other schedules. Its
// weights are packed for the first point.
std::vector<Variant> VariantsOf(const Subgraph& subgraph, const Points& points);

// A formula of the sizes that grows as a run's extents move away from those that the subgraph is
// tuned at. Of a call's variants, the nearest runs.
Index DistanceFromPoint(const Subgraph& subgraph);

}  // namespace hone
