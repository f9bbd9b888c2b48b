#include "compiler/rewrite/algorithms.h"

#include "compiler/rewrite/winograd.h"

namespace hone {
namespace {

// Copies each window of a convolution into a row, which makes it a plain matrix product.
bool RewriteAsIm2col(StageGraph& graph, TensorId id, const Expr& image, const Expr& weight) {
  const Tensor stage = graph.tensors[id];
  if (stage.inner_shape.size() < 2) return false;
  const Indices axes = AxesOf(stage.shape);
  const Index depth = ElementCount(stage.inner_shape);

  Shape shape;
  Indices subscripts;
  Indices in_columns(stage.rank());
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (!UsesVariable(image, axis)) continue;
    in_columns[axis] = AxesOf({stage.shape[axis]}, static_cast<int>(shape.size()))[0];
    shape.push_back(stage.shape[axis]);
    subscripts.push_back(axes[axis]);
  }
  if (shape.size() == stage.rank()) return false;  // no copy would be read twice
  for (const Index& axis : AxesOf(stage.inner_shape, static_cast<int>(shape.size()))) {
    in_columns.push_back(axis);
  }
  shape.insert(shape.end(), stage.inner_shape.begin(), stage.inner_shape.end());
  const TensorId columns = graph.AddBefore(id, MapTensor(shape, Substitute(image, in_columns)));

  Indices in_product = axes;
  for (const Index& digit : Unflatten(AxesOf({depth}, stage.rank())[0], stage.inner_shape)) {
    subscripts.push_back(digit);
    in_product.push_back(digit);
  }
  Tensor& product = graph.tensors[id];
  product.inner_shape = {depth};
  product.term = Load(columns, image.type(), subscripts) * Substitute(weight, in_product);
  return true;
}

}  // namespace

std::optional<StageGraph> ApplyAlgorithm(const Subgraph& subgraph, Algorithm algorithm) {
  StageGraph graph(subgraph);
  if (algorithm == Algorithm::kDirect) return graph;
  if (Mixes(algorithm) && subgraph.strictness.forbids_mixing) return std::nullopt;
  for (const TensorId id : std::vector(graph.order)) {
    const Tensor& stage = graph.tensors[id];
    if (!stage.is_contraction() || DependsOnSizes(stage.inner_shape)) continue;
    Expr image = stage.term->operands[0];
    Expr weight = stage.term->operands[1];
    if (graph.ReadsOnlyConstants(image)) std::swap(image, weight);
    if (!graph.ReadsOnlyConstants(weight)) continue;
    const bool rewritten = algorithm == Algorithm::kIm2col
                               ? RewriteAsIm2col(graph, id, image, weight)
                               : RewriteAsWinograd(graph, id, image, weight,
                                                   algorithm == Algorithm::kWinograd2 ? 2 : 4);
    if (rewritten) return graph;
  }
  return std::nullopt;
}

}  // namespace hone
