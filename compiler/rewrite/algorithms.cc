#include "compiler/rewrite/algorithms.h"

#include "compiler/rewrite/im2col.h"
#include "compiler/rewrite/split.h"
#include "compiler/rewrite/strassen.h"
#include "compiler/rewrite/streaming.h"
#include "compiler/rewrite/winograd.h"

namespace hone {
namespace {

bool RewriteStage(StageGraph& graph, TensorId id, Algorithm algorithm) {
  if (algorithm == Algorithm::kStreaming) return RewriteAsStreaming(graph, id);
  if (algorithm == Algorithm::kSplit) return SplitReduction(graph, id);
  const std::optional<Contraction> product = graph.ContractionOf(id);
  if (!product || !product->has_constant_weight()) return false;
  if (DependsOnSizes(graph.tensors[id].inner_shape)) return false;
  const Expr& weight = product->right().value;
  if (algorithm == Algorithm::kIm2col) {
    return RewriteAsIm2col(graph, id, product->left().stored, weight);
  }
  // Its weights would be stored transformed, and so no longer narrow.
  if (product->right().bits < 32) return false;
  if (algorithm == Algorithm::kStrassen) return RewriteAsStrassen(graph, id, *product);
  return RewriteAsWinograd(graph, id, product->left().value, weight,
                           algorithm == Algorithm::kWinograd2 ? 2 : 4);
}

}  // namespace

std::optional<StageGraph> ApplyAlgorithm(const Subgraph& subgraph, Algorithm algorithm) {
  StageGraph graph(subgraph);
  if (algorithm == Algorithm::kDirect) return graph;
  if (Mixes(algorithm) && subgraph.strictness.forbids_mixing) return std::nullopt;
  bool is_rewritten = false;
  for (const TensorId id : std::vector(graph.order)) {
    is_rewritten |= RewriteStage(graph, id, algorithm);
    if (is_rewritten && algorithm != Algorithm::kSplit) break;
  }
  return is_rewritten ? std::optional(std::move(graph)) : std::nullopt;
}

}  // namespace hone
