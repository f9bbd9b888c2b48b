#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/ir_dump.h"
#include "hone/v1/plan.pb.h"

namespace hone {

// A model that is ready for schedules.
struct Model {
  v1::Plan plan;
  std::vector<Bytes> constants;  // by buffer of the plan; empty for the other kinds
};

// Optimises and partitions an imported graph. Large constant folds run as compiled code.
absl::StatusOr<Model> PlanModel(Graph graph, const IrDump& dump = {});

// The same without fusion or layouts, as a reference: each stage stays as it was imported.
absl::StatusOr<Model> PlanUnoptimizedModel(Graph graph);

}  // namespace hone
