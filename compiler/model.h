#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/ir_dump.h"
#include "compiler/plan/make_plan.h"

namespace hone {

// Optimises and partitions an imported graph. Large constant folds run as compiled code.
absl::StatusOr<Model> PlanModel(Graph graph, const IrDump& dump = {});

// The same without fusion or layouts, as a reference: each stage stays as it was imported.
absl::StatusOr<Model> PlanUnoptimizedModel(Graph graph);

}  // namespace hone
