#include "compiler/rewrite/algorithms.h"

#include "compiler/rewrite/im2col.h"
#include "compiler/rewrite/winograd.h"

namespace hone {

std::optional<StageGraph> ApplyAlgorithm(const Subgraph& subgraph, Algorithm algorithm) {
  StageGraph graph(subgraph);
  if (algorithm == Algorithm::kDirect) return graph;
  if (Mixes(algorithm) && subgraph.strictness.forbids_mixing) return std::nullopt;
  for (const TensorId id : std::vector(graph.order)) {
    const std::optional<Contraction> product = graph.ContractionOf(id);
    if (!product || !product->has_constant_weight()) continue;
    if (DependsOnSizes(graph.tensors[id].inner_shape)) continue;
    const Expr& image =
        algorithm == Algorithm::kIm2col ? product->left().stored : product->left().value;
    const Expr& weight = product->right().value;
    // Its weights would be stored transformed, and so no longer narrow.
    if (Mixes(algorithm) && product->right().bits < 32) continue;
    const bool rewritten = algorithm == Algorithm::kIm2col
                               ? RewriteAsIm2col(graph, id, image, weight)
                               : RewriteAsWinograd(graph, id, image, weight,
                                                   algorithm == Algorithm::kWinograd2 ? 2 : 4);
    if (rewritten) return graph;
  }
  return std::nullopt;
}

}  // namespace hone
