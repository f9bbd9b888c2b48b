#include "compiler/model.h"

#include <string>

#include "base/status_macros.h"
#include "compiler/cpu/jit/run_once.h"
#include "compiler/passes/fold_constants.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/layouts.h"
#include "compiler/passes/outputs.h"
#include "compiler/passes/siblings.h"
#include "compiler/passes/simplify.h"
#include "compiler/quantize/block_products.h"
#include "compiler/quantize/integer_products.h"
#include "compiler/quantize/lower_precision.h"
#include "compiler/quantize/narrow_weights.h"
#include "compiler/quantize/requantize.h"

namespace hone {

absl::StatusOr<Graph> Optimize(Graph graph, const IrDump& dump) {
  int number = 0;
  const auto show = [&](const std::string& name) {
    if (dump) dump("graph-" + std::to_string(number++) + "-" + name, PrintTensors(graph.tensors));
  };
  const auto run = [&](const std::string& name, void (*pass)(Graph&)) {
    pass(graph);
    show(name);
  };
  run("import", RemoveDeadTensors);
  // Before folding: a transposed weight is then packed from where it lies, not copied first.
  run("inline-views", InlineViews);
  // Both before folding, which would widen quantised weights.
  HoistScales(graph);
  run("quantized-products", KeepWeightsNarrow);
  HONE_RETURN_IF_ERROR(FoldConstants(graph, RunOnce));
  // Again, for a product with a folded 1, which has become a view.
  run("fold-constants", InlineViews);
  run("fuse", Fuse);
  ShortenRequantization(graph);
  HONE_RETURN_IF_ERROR(FoldConstants(graph, RunOnce));
  AddOutputCopies(graph);
  run("choose-layouts", ChooseLayouts);
  FuseSiblings(graph);
  InlineViews(graph);
  run("fuse-siblings", ElideOutputCopies);
  return graph;
}

absl::StatusOr<Model> PlanOptimized(Graph graph, const v1::PrecisionMix& mix, const IrDump& dump) {
  // After siblings are fused, so that they share their quantised activations.
  HONE_RETURN_IF_ERROR(LowerPrecision(graph, mix));
  QuantizeBlocksWhereAllowed(graph);
  HONE_RETURN_IF_ERROR(FoldConstantsButExits(graph, RunOnce));
  HONE_ASSIGN_OR_RETURN(Model model, MakePlan(graph, Partition(graph)));
  if (dump) dump("plan", model.plan.DebugString());
  return model;
}

absl::StatusOr<Model> PlanModel(Graph graph, const v1::PrecisionMix& mix) {
  HONE_ASSIGN_OR_RETURN(graph, Optimize(std::move(graph)));
  return PlanOptimized(std::move(graph), mix);
}

absl::StatusOr<Model> PlanUnoptimizedModel(Graph graph) {
  AddOutputCopies(graph);
  return MakePlan(graph, SingleStages(graph));
}

}  // namespace hone
