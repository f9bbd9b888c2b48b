#pragma once

#include <random>
#include <vector>

#include "compiler/ir/graph.h"

namespace hone {

// Builds float32 graphs out of the stages that the importer makes, with seeded data.
class Network {
 public:
  struct Window {
    int64_t size = 3;
    int64_t stride = 1;
    int64_t padding = 1;
    int64_t dilation = 1;
  };

  explicit Network(uint64_t seed) : random_(seed) {}

  Index Size(Range range, int64_t typical);
  TensorId Input(const Shape& shape);
  TensorId Weight(const Shape& shape);
  // Returns the graph so far, with these outputs.
  Graph Finish(const std::vector<TensorId>& outputs) const;

  // On [channels, height, width]. With a bias.
  TensorId Conv(TensorId x, int64_t channels, Window window, int64_t groups = 1);
  TensorId MaxPool(TensorId x, Window window);
  // On the last two axes. `b` may lack the others.
  TensorId MatMul(TensorId a, TensorId b);
  TensorId Softmax(TensorId x);
  TensorId LayerNorm(TensorId x);
  TensorId Reduce(TensorId x, int axis, Reducer reducer);

  TensorId Unary(Op op, TensorId x);
  TensorId Relu(TensorId x);
  // `b` has the same rank, and is broadcast along its axes of one element.
  TensorId Binary(Op op, TensorId a, TensorId b);

  TensorId Transpose(TensorId x, const std::vector<int>& order);
  TensorId Reshape(TensorId x, const Shape& shape);
  TensorId Slice(TensorId x, int axis, const Index& start, const Index& count, int64_t step);
  TensorId Concat(TensorId a, TensorId b, int axis);

  Shape ShapeOf(TensorId id) const { return graph_[id].shape; }
  Graph& graph() { return graph_; }
  std::vector<Bytes> inputs(std::span<const int64_t> sizes = {}) const;

 private:
  Bytes Numbers(const Shape& shape);
  TensorId Pad(TensorId x, int64_t padding, double fill);
  Shape SlidOver(TensorId padded, const Index& channels, Window window) const;

  std::mt19937_64 random_;
  Graph graph_;
  std::vector<Bytes> inputs_;
};

}  // namespace hone
