#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/ir_dump.h"
#include "compiler/plan/make_plan.h"
#include "hone/v1/precision.pb.h"

namespace hone {

// The graph passes. Large constant folds run as compiled code.
absl::StatusOr<Graph> Optimize(Graph graph, const IrDump& dump = {});
// Lowers the precision of the mix's layers, and partitions the graph.
absl::StatusOr<Model> PlanOptimized(Graph graph, const v1::PrecisionMix& mix = {},
                                    const IrDump& dump = {});
// Both, for an imported graph.
absl::StatusOr<Model> PlanModel(Graph graph, const v1::PrecisionMix& mix = {});

// The same without fusion or layouts, as a reference: each stage stays as it was imported.
absl::StatusOr<Model> PlanUnoptimizedModel(Graph graph);

}  // namespace hone
