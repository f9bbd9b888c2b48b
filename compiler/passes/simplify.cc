#include "compiler/passes/simplify.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace hone {
namespace {

constexpr int kMaxAtoms = 64;

// A reduction over one point is its term.
void DropUnitReduction(Tensor& stage) {
  if (stage.kind != TensorKind::kReduce || ElementCount(stage.inner_shape) != 1) return;
  stage.kind = TensorKind::kMap;
  stage.value = ReplaceAccumulator(stage.value, std::exchange(stage.term, {}));
  stage.inner_shape.clear();
  stage.reducer = Reducer::kSum;
}

void DropEmptyReads(const Graph& graph, Tensor& stage) {
  if (stage.elements() == 0) {
    stage = {.name = stage.name,
             .kind = TensorKind::kConstant,
             .type = stage.type,
             .shape = stage.shape};
    return;
  }
  for (const Expr& load : stage.Loads()) {
    if (graph[load->tensor].elements() > 0) continue;
    stage.RewriteLoads([&](const Expr& other) {
      return other->tensor == load->tensor ? Constant(other.type(), 0) : other;
    });
  }
  if (stage.kind == TensorKind::kReduce && ElementCount(stage.inner_shape) == 0) {
    const Expr identity = Constant(IdentityOf(stage.reducer, stage.term.type()));
    stage.term = identity;
    stage.inner_shape.clear();
    DropUnitReduction(stage);
  }
}

bool IsFreeToInline(const Tensor& tensor) {
  if (tensor.kind != TensorKind::kMap) return false;
  if (tensor.value->op != Op::kLoad) return tensor.value->op == Op::kConstant;
  return tensor.value->operands.empty() && !HasLongSubscripts(tensor);
}

// The gather from what a tensor converts, if that saves converting elements that it does not read.
Expr GatherBeforeCast(const Graph& graph, const Tensor& reader, const Expr& gather) {
  const Tensor& table = graph[gather->tensor];
  if (table.kind != TensorKind::kMap || table.value->op != Op::kCast ||
      ManyElements(reader.IterationShape()) > ManyElements(table.shape)) {
    return gather;
  }
  const Expr& load = table.value->operands[0];
  if (load->op != Op::kLoad || !load->operands.empty() || load->indices != AxesOf(table.shape) ||
      graph[load->tensor].shape != table.shape) {
    return gather;
  }
  return Cast(
      Gather(load->tensor, load.type(), gather->indices, gather->gathered_axes, gather->operands),
      table.type);
}

// The gather from the constant that a table transposes, if other stages read that too. A tied
// embedding then stays one tensor.
Expr GatherBeforeTranspose(const Graph& graph, const std::vector<std::vector<TensorId>>& readers,
                           const Expr& gather) {
  const Tensor& table = graph[gather->tensor];
  if (table.rank() != 2 || gather->operands.size() != 1 || !IsFreeToInline(table) ||
      table.value->op != Op::kLoad) {
    return gather;
  }
  const TensorId source = table.value->tensor;
  const Indices axes = AxesOf(table.shape);
  if (graph[source].kind != TensorKind::kConstant || readers[source].size() < 2 ||
      graph[source].shape != Shape{table.shape[1], table.shape[0]} ||
      table.value->indices != Indices{axes[1], axes[0]}) {
    return gather;
  }
  return Gather(source, table.type, {gather->indices[1], gather->indices[0]},
                {1 - gather->gathered_axes[0]}, gather->operands);
}

}  // namespace

bool HasLongSubscripts(const Tensor& stage) {
  return std::ranges::any_of(stage.Loads(), [](const Expr& load) {
    int atoms = 0;
    for (const Index& index : load->indices) index.ForEachAtom([&](const Atom&) { ++atoms; });
    return atoms > kMaxAtoms;
  });
}

void RemoveDeadTensors(Graph& graph) {
  for (Tensor& stage : graph.tensors) {
    if (stage.is_stage()) DropEmptyReads(graph, stage);
  }
  KeepInOrder(graph, LiveTensors(graph));
}

void InlineViews(Graph& graph) {
  const std::vector<std::vector<TensorId>> readers = ReadersOf(graph.tensors);
  for (Tensor& stage : graph.tensors) {
    DropUnitReduction(stage);
    stage.RewriteLoads([&](const Expr& load) {
      const Tensor& source = graph[load->tensor];
      if (!load->operands.empty())
        return GatherBeforeCast(graph, stage, GatherBeforeTranspose(graph, readers, load));
      if (!IsFreeToInline(source)) return load;
      const Expr inlined = Substitute(source.value, load->indices);
      // A product would work such an address out for each term, and a copy for each element.
      const bool is_dearer = stage.is_contraction() &&
                             SlidesIrregularly(inlined->indices, stage.rank()) &&
                             !SlidesIrregularly(load->indices, stage.rank());
      return is_dearer ? load : inlined;
    });
  }
  RemoveDeadTensors(graph);
}

}  // namespace hone
