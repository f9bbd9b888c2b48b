#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ir/tensor.h"

namespace hone {

// An input or output as the model's user sees it.
struct Port {
  std::string name;
  TensorId tensor;
  std::vector<std::string> dim_names;  // one for each axis; "" where a size has no name
  Shape shape;                         // of an output, once its tensor may have another layout
};

// A whole model. A tensor reads only earlier ones. Any tensor may be an output, more than once.
struct Graph {
  using Body = std::function<Expr(const Indices& axes)>;
  using InnerBody = std::function<Expr(const Indices& axes, const Indices& inner)>;

  std::vector<Tensor> tensors;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  // Adding a tensor invalidates references to the others.
  const Tensor& operator[](TensorId id) const { return tensors[id]; }
  Tensor& operator[](TensorId id) { return tensors[id]; }
  int size() const { return static_cast<int>(tensors.size()); }

  TensorId Add(Tensor tensor);
  TensorId AddInput(std::string name, DType type, Shape shape);  // also adds its port
  TensorId AddConstant(DType type, Shape shape, Bytes data);
  TensorId AddMap(Shape shape, const Body& value);
  TensorId AddReduce(Shape shape, Shape inner_shape, Reducer reducer, const InnerBody& term);

  Expr At(TensorId id, Indices indices) const;
};

}  // namespace hone
