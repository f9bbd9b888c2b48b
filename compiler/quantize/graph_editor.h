#pragma once

#include <functional>
#include <map>
#include <vector>

#include "compiler/ir/contraction.h"
#include "compiler/ir/graph.h"

namespace hone {

// Adds tensors in the middle of a graph. Adding one invalidates references to the others.
class GraphEditor {
 public:
  explicit GraphEditor(Graph& graph);

  const Graph& graph() const { return graph_; }
  void MarkAsParameter(TensorId id) { graph_[id].is_parameter = true; }
  // Whether it reads no input and depends on no size, so that it will be folded.
  bool IsConstant(TensorId id) const { return is_constant_[id]; }
  bool IsConstant(const Expr& expr) const;
  std::optional<Contraction> ContractionOf(TensorId id) const;

  // What is added from now on comes just before this stage, and counts as its work.
  void PlaceBefore(TensorId reader) { reader_ = reader; }
  // Gives an equal stage instead, if it has added one earlier in the same block.
  TensorId Add(Tensor tensor);

  // These take an expression over the axes of `space`, and give a load over the same axes. The new
  // tensor has those that its expressions use, in their order.
  Expr Tabulate(const Shape& space, const Expr& value);
  // The same, with a table that is marked as a parameter.
  Expr TabulateParameter(const Shape& space, const Expr& value);
  // `finish` gets the reduction over `reduced`.
  Expr Reduce(const Shape& space, AxisSet reduced, Reducer reducer, const Expr& term,
              const std::function<Expr(const Expr&)>& finish = std::identity());
  // A constant of one element.
  Expr Parameter(Scalar value);

  // Puts the tensors in order, and drops those that nothing needs.
  void Finish() &&;

 private:
  Graph& graph_;
  int original_count_;
  TensorId reader_ = 0;
  std::vector<bool> is_constant_;                            // by tensor
  std::vector<std::vector<TensorId>> before_;                // by original tensor
  std::map<uint64_t, std::pair<TensorId, TensorId>> added_;  // by hash, each with its reader
};

AxisSet InnerAxesOf(const Tensor& stage);

}  // namespace hone
