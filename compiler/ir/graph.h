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

// A size that each run chooses. It is the extent of at least one axis of an input.
struct NamedSize {
  std::string name;
  Range range;
  std::vector<int64_t> typical;  // as the user gave them; may be empty
};

// What a run's sizes must meet, besides their ranges.
struct Requirement {
  Index condition;  // >= 0
  std::string message;
};

// A whole model. A tensor reads only earlier ones. Any tensor may be an output, more than once.
struct Graph {
  using Body = std::function<Expr(const Indices& axes)>;
  using InnerBody = std::function<Expr(const Indices& axes, const Indices& inner)>;

  std::vector<Tensor> tensors;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<NamedSize> sizes;  // by id
  std::vector<Requirement> requirements;

  // Adding a tensor invalidates references to the others.
  const Tensor& operator[](TensorId id) const { return tensors[id]; }
  Tensor& operator[](TensorId id) { return tensors[id]; }
  int size() const { return static_cast<int>(tensors.size()); }

  TensorId Add(Tensor tensor);
  TensorId AddMap(Shape shape, const Body& value);

  Expr At(TensorId id, Indices indices) const;

  // Drops what always holds, or is required already.
  void Require(const Index& condition, const std::string& message);
};

// Keeps only these tensors, in this order, in which each must follow those that it reads.
void KeepInOrder(Graph& graph, const std::vector<TensorId>& order);

}  // namespace hone
