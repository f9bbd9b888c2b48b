#include "compiler/rewrite/im2col.h"

namespace hone {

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
  product.term =
      Cast(Load(columns, image.type(), subscripts), weight.type()) * Substitute(weight, in_product);
  return true;
}

}  // namespace hone
