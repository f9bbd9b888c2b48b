#include "compiler/onnx/ops/operators.h"

// ONNX dropped these in opset 10, but early converters wrote them and ONNX Runtime runs them.
namespace hone::onnx {
namespace {

Array Scale(const Node& node) {
  return Each(node.Input(0, Types::kFloats),
              [&](const Expr& x) { return x * Like(x, node.Float("scale", 1)); });
}

Array ImageScaler(const Node& node) {
  const Array x = Scale(node);
  RequireRank(x, 4, 4, "the input");
  const std::vector<double> bias = node.Floats("bias");
  if (bias.empty()) return x;
  const int64_t count = std::ssize(bias);
  node.sizes().Agree(x.shape[1], count, "the input ", x.shape, " has ", x.shape[1],
                     " channels, but the bias has ", count);
  return Each(Op::kAdd, x, node.builder().Floats(x.type, {count, 1, 1}, bias));
}

Array Crop(const Node& node) {
  Array x = node.Input(0, Types::kFloats);
  RequireRank(x, 4, 4, "the input");
  const std::vector<int64_t> border = node.Steps("border", 4, 0);  // left, top, right, bottom
  for (const int axis : {2, 3}) {
    const int64_t before = border[3 - axis];
    Index size = x.shape[axis] - before - border[5 - axis];
    node.sizes().AtLeast(size, 0, "the border ", border, " does not fit in ", node.Input(0).shape);
    if (!node.Ints("scale").empty()) {
      size = node.Steps("scale", 2, 0)[axis - 2];
      node.sizes().AtLeast(x.shape[axis], size + before, "the size ", node.Ints("scale"),
                           " does not fit in ", node.Input(0).shape, " after the border");
    }
    x = Slice(x, axis, before, size);
  }
  return x;
}

}  // namespace

Operators ExperimentalOperators() {
  return {
      {"Crop", 1, "border scale", Crop},
      {"DynamicSlice", 4, "", [](const Node& node) { return LowerAs("Slice", node); }},
      {"ImageScaler", 1, "bias scale", ImageScaler},
      {"Scale", 1, "scale", Scale},
  };
}

}  // namespace hone::onnx
