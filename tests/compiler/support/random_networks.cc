#include "tests/compiler/support/random_networks.h"

#include <algorithm>

namespace hone {
namespace {

TensorId Operand(Network& net, const Shape& shape) {
  return DependsOnSizes(shape) ? net.Input(shape) : net.Weight(shape);
}

}  // namespace

std::vector<TensorId> RandomNetworks::Convolution(Network& net) {
  const int64_t groups = Any({1, 1, 2, 3});
  const TensorId x =
      net.Input({Any({1, 3}), Extent(net, 5, {5, 7, 8}), Extent(net, 5, {7, 11, 12})});
  const TensorId wide = net.Conv(x, groups * Any({1, 2, 5}), {.size = 1, .padding = 0});
  const Network::Window window{Any({1, 2, 3}), Any({1, 2}), Any({0, 1, 2}), Any({1, 1, 2})};
  return {net.Relu(net.Conv(wide, groups * Any({1, 7, 17}), window, groups))};
}

std::vector<TensorId> RandomNetworks::Pooling(Network& net) {
  const TensorId x =
      net.Conv(net.Input({2, Extent(net, 3, {6, 9}), Extent(net, 3, {7, 11})}), Any({3, 19}), {});
  return {net.MaxPool(net.Relu(x), {Any({2, 3}), Any({1, 2}), Any({0, 1})})};
}

std::vector<TensorId> RandomNetworks::MatrixProduct(Network& net) {
  const bool has_weights = Below(2) == 0;
  const Index depth = has_weights ? Any({2, 17, 67}) : Extent(net, 0, {2, 17, 67});
  const Index columns = has_weights ? Any({1, 5, 32, 53}) : Extent(net, 0, {1, 5, 32, 53});
  const TensorId a = net.Input({Any({1, 2}), Extent(net, 1, {1, 7, 13}), depth});
  const bool transposed = Below(2) == 0;
  const Shape shape = transposed ? Shape{columns, depth} : Shape{depth, columns};
  TensorId b = has_weights ? net.Weight(shape) : net.Input(shape);
  if (transposed) b = net.Transpose(b, {1, 0});
  return {net.Unary(Op::kErf, net.MatMul(a, b))};
}

std::vector<TensorId> RandomNetworks::SiblingProducts(Network& net) {
  const TensorId x = net.Transpose(net.Input({3, Extent(net, 1, {3, 5}), Any({5, 64})}), {2, 0, 1});
  const Network::Window pointwise{.size = 1, .padding = 0};
  const TensorId first = net.Relu(net.Conv(x, Any({16, 48}), pointwise));
  const TensorId second = net.Unary(Op::kTanh, net.Conv(x, 32, pointwise));
  return {net.Concat(first, net.Conv(second, 5, {}), 0), net.Conv(x, 16, pointwise)};
}

std::vector<TensorId> RandomNetworks::Attention(Network& net) {
  const Index tokens = Extent(net, 1, {5, 19});
  const Index past = Extent(net, 0, {1, 6});
  const int64_t heads = Any({1, 3});
  const int64_t width = Any({4, 9});
  const auto split = [&](const std::vector<int>& order) {
    const TensorId x = net.Input({tokens, heads * width});
    return net.Transpose(net.Reshape(x, {tokens, heads, width}), order);
  };
  const TensorId queries = split({1, 0, 2});
  const auto after_past = [&] {
    const TensorId earlier = net.Input({heads, past, width});
    return net.Concat(earlier, split({1, 0, 2}), 1);
  };
  const TensorId keys = net.Transpose(after_past(), {0, 2, 1});
  const TensorId weights = net.Softmax(net.MatMul(queries, keys));
  const TensorId mixed = net.Transpose(net.MatMul(weights, after_past()), {1, 0, 2});
  return {net.LayerNorm(net.Reshape(mixed, {tokens, heads * width}))};
}

std::vector<TensorId> RandomNetworks::Expressions(Network& net) {
  TensorId x = net.Input({Extent(net, 1, {1, 2}), Any({3, 4, 7}), Extent(net, 1, {1, 6, 19})});
  std::vector<TensorId> outputs;
  for (int step = 0; step < 6; ++step) {
    Shape shape = net.ShapeOf(x);
    const int axis = Below(3);
    const Index extent = shape[axis];
    std::vector<int> order = {0, 1, 2};
    std::shuffle(order.begin(), order.end(), random_);
    switch (Below(10)) {
        // clang-format off
        case 0: x = net.Transpose(x, order); break;
        case 1: x = net.Reshape(x, {shape[order[0]], shape[order[1]], shape[order[2]]}); break;
        case 2: x = net.Slice(x, axis, extent - 1, (extent + 1) / 2, -Any({1, 2})); break;
        case 3: x = net.Concat(x, net.Unary(Op::kTanh, x), axis); break;
        case 4: x = net.Binary(Op::kSub, x, net.Reduce(x, axis, Reducer::kMin)); break;
        case 5: x = net.Reduce(x, axis, Reducer::kSum); break;
        case 6: x = net.Softmax(x); break;
        case 7: x = net.MatMul(x, Operand(net, {shape[2], Any({3, 11})})); break;
        case 8: shape[axis] = 1; x = net.Binary(Op::kMul, x, Operand(net, shape)); break;
        default: outputs.push_back(x);
        // clang-format on
    }
  }
  outputs.push_back(x);
  return outputs;
}

}  // namespace hone
