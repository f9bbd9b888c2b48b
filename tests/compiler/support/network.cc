#include "tests/compiler/support/network.h"

#include <limits>
#include <string>
#include <utility>

#include "tests/compiler/support/graphs.h"

namespace hone {
namespace {

Expr Number(double value) { return Constant(DType::kFloat32, value); }

}  // namespace

Bytes Network::Numbers(const Shape& shape) {
  std::vector<float> values(MostElements(shape));
  for (float& value : values) value = static_cast<float>(random_() % 2001) / 1000 - 1;
  return Bytes::Copy(values.data(), values.size() * sizeof(float));
}

Index Network::Size(Range range, int64_t typical) {
  return AddSize(graph_, {"size" + std::to_string(graph_.sizes.size()), range, {typical}});
}

std::vector<Bytes> Network::inputs(std::span<const int64_t> sizes) const {
  std::vector<Bytes> inputs;
  for (const Port& input : graph_.inputs) {
    const int64_t count = MostElements(BindSizes(graph_[input.tensor].shape, sizes));
    inputs.push_back(inputs_[inputs.size()].Slice(0, count * sizeof(float)));
  }
  return inputs;
}

TensorId Network::Input(const Shape& shape) {
  inputs_.push_back(Numbers(shape));
  return AddInput(graph_, "x" + std::to_string(inputs_.size()), DType::kFloat32, shape);
}

TensorId Network::Weight(const Shape& shape) {
  return AddConstant(graph_, DType::kFloat32, shape, Numbers(shape));
}

Graph Network::Finish(const std::vector<TensorId>& outputs) const {
  Graph graph = graph_;
  for (const TensorId id : outputs) graph.outputs.push_back({"y" + std::to_string(id), id});
  return graph;
}

TensorId Network::Pad(TensorId x, int64_t padding, double fill) {
  if (padding == 0) return x;
  const Shape shape = ShapeOf(x);
  return graph_.AddMap({shape[0], shape[1] + 2 * padding, shape[2] + 2 * padding},
                       [&](const Indices& at) {
                         const Index row = at[1] - padding;
                         const Index column = at[2] - padding;
                         return Guard({row, shape[1] - 1 - row, column, shape[2] - 1 - column},
                                      graph_.At(x, {at[0], row, column}), Number(fill));
                       });
}

Shape Network::SlidOver(TensorId padded, const Index& channels, Window window) const {
  const Shape shape = ShapeOf(padded);
  const int64_t reach = (window.size - 1) * window.dilation + 1;
  return {channels, (shape[1] - reach) / window.stride + 1, (shape[2] - reach) / window.stride + 1};
}

TensorId Network::Conv(TensorId x, int64_t channels, Window window, int64_t groups) {
  const TensorId padded = Pad(x, window.padding, 0);
  const Index depth = ShapeOf(x)[0] / groups;
  const TensorId weight = Weight({channels, depth, window.size, window.size});
  const Shape shape = SlidOver(padded, channels, window);
  const TensorId grouped = AddReduce(
      graph_, {groups, channels / groups, shape[1], shape[2]}, {depth, window.size, window.size},
      Reducer::kSum, [&](const Indices& at, const Indices& k) {
        return graph_.At(padded,
                         {at[0] * depth + k[0], at[2] * window.stride + k[1] * window.dilation,
                          at[3] * window.stride + k[2] * window.dilation}) *
               graph_.At(weight, {at[0] * (channels / groups) + at[1], k[0], k[1], k[2]});
      });
  const TensorId sum = Reshape(grouped, shape);
  return Binary(Op::kAdd, sum, Weight({channels, 1, 1}));
}

TensorId Network::MaxPool(TensorId x, Window window) {
  const TensorId padded = Pad(x, window.padding, -std::numeric_limits<double>::infinity());
  return AddReduce(graph_, SlidOver(padded, ShapeOf(x)[0], window), {window.size, window.size},
                   Reducer::kMax, [&](const Indices& at, const Indices& k) {
                     return graph_.At(padded, {at[0], at[1] * window.stride + k[0],
                                               at[2] * window.stride + k[1]});
                   });
}

TensorId Network::MatMul(TensorId a, TensorId b) {
  Shape shape = ShapeOf(a);
  const Index depth = std::exchange(shape.back(), ShapeOf(b).back());
  return AddReduce(graph_, shape, {depth}, Reducer::kSum, [&](const Indices& at, const Indices& k) {
    Indices left = at;
    left.back() = k[0];
    Indices right(at.end() - graph_[b].rank(), at.end());
    right[right.size() - 2] = k[0];
    return graph_.At(a, left) * graph_.At(b, right);
  });
}

TensorId Network::Reduce(TensorId x, int axis, Reducer reducer) {
  Shape shape = ShapeOf(x);
  const Index extent = std::exchange(shape[axis], 1);
  return AddReduce(graph_, shape, {extent}, reducer, [&](Indices at, const Indices& k) {
    at[axis] = k[0];
    return graph_.At(x, at);
  });
}

TensorId Network::Softmax(TensorId x) {
  const int last = graph_[x].rank() - 1;
  const TensorId powers = Unary(Op::kExp, Binary(Op::kSub, x, Reduce(x, last, Reducer::kMax)));
  return Binary(Op::kDiv, powers, Reduce(powers, last, Reducer::kSum));
}

TensorId Network::LayerNorm(TensorId x) {
  const int last = graph_[x].rank() - 1;
  const Expr share = Number(1 / static_cast<double>(ShapeOf(x).back().value()));
  const TensorId sum = Reduce(x, last, Reducer::kSum);
  const TensorId mean =
      graph_.AddMap(ShapeOf(sum), [&](const Indices& at) { return graph_.At(sum, at) * share; });
  const TensorId centred = Binary(Op::kSub, x, mean);
  const TensorId squares = Reduce(Binary(Op::kMul, centred, centred), last, Reducer::kSum);
  const TensorId scale = graph_.AddMap(ShapeOf(sum), [&](const Indices& at) {
    return Number(1) / Apply(Op::kSqrt, {graph_.At(squares, at) * share + Number(0.1)});
  });
  return Binary(Op::kMul, centred, scale);
}

TensorId Network::Unary(Op op, TensorId x) {
  return graph_.AddMap(ShapeOf(x),
                       [&](const Indices& at) { return Apply(op, {graph_.At(x, at)}); });
}

TensorId Network::Relu(TensorId x) {
  return graph_.AddMap(ShapeOf(x), [&](const Indices& at) {
    return Apply(Op::kMax, {graph_.At(x, at), Number(0)});
  });
}

TensorId Network::Binary(Op op, TensorId a, TensorId b) {
  return graph_.AddMap(ShapeOf(a), [&](const Indices& at) {
    Indices broadcast = at;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (graph_[b].shape[axis] == 1) broadcast[axis] = 0;
    }
    return Apply(op, {graph_.At(a, at), graph_.At(b, broadcast)});
  });
}

TensorId Network::Transpose(TensorId x, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(graph_[x].shape[axis]);
  return graph_.AddMap(shape, [&](const Indices& at) {
    Indices source(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis) source[order[axis]] = at[axis];
    return graph_.At(x, source);
  });
}

TensorId Network::Reshape(TensorId x, const Shape& shape) {
  return graph_.AddMap(shape, [&](const Indices& at) {
    return graph_.At(x, Unflatten(Flatten(at, shape), ShapeOf(x)));
  });
}

TensorId Network::Slice(TensorId x, int axis, const Index& start, const Index& count,
                        int64_t step) {
  Shape shape = ShapeOf(x);
  shape[axis] = count;
  return graph_.AddMap(shape, [&](Indices at) {
    at[axis] = at[axis] * step + start;
    return graph_.At(x, at);
  });
}

TensorId Network::Concat(TensorId a, TensorId b, int axis) {
  Shape shape = ShapeOf(a);
  const Index first = shape[axis];
  shape[axis] = first + ShapeOf(b)[axis];
  return graph_.AddMap(shape, [&](const Indices& at) {
    Indices in_b = at;
    in_b[axis] = at[axis] - first;
    return Guard({first - 1 - at[axis]}, graph_.At(a, at), graph_.At(b, in_b));
  });
}

}  // namespace hone
