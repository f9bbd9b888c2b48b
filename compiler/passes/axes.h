#pragma once

#include <span>
#include <vector>

#include "compiler/ir/tensor.h"

namespace hone {

// Changes the axes of a map or a reduction without changing what it computes.
class AxisEditor {
 public:
  // `tensors` holds those that the stage reads.
  AxisEditor(Tensor& stage, const std::vector<Tensor>& tensors);

  // Where an element now is, by the variables of the axes that the stage first had.
  const Indices& subscripts() const { return subscripts_; }

  // Splits axes in two wherever that rids an address of a division.
  void SplitForAddresses(bool inner_only);
  // Keeps these output axes and inner axes, in this order. Nothing may vary along the others.
  void Reorder(std::span<const int> axes, std::span<const int> inner_axes);
  // Joins neighbours that every subscript and condition treats as one axis.
  void MergeNeighbours(bool inner_only);

 private:
  Indices Addresses() const;
  bool TrySplit(const Index& address, int first_axis);
  bool CanMerge(int axis) const;
  // `old_axes` gives each old axis by the new ones.
  void Apply(const Shape& extents, int rank, const Indices& old_axes);

  Tensor& stage_;
  const std::vector<Tensor>& tensors_;
  Indices subscripts_;
};

// The row-major position that a load reads, without its gathered axes.
Index AddressOf(const Expr& load, const std::vector<Tensor>& tensors);

}  // namespace hone
