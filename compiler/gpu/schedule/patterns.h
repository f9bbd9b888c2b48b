// The forms of stages that have a kind of launch to themselves.
#pragma once

#include <optional>
#include <span>

#include "compiler/rewrite/stage_graph.h"

namespace hone::gpu {

// Some of a stage's axes, taken as one.
struct Axes {
  Axes() = default;
  Axes(const Shape& extents, AxisSet members);

  Index count() const { return ElementCount(shape); }
  // Sets their variables for a row-major position.
  void Place(const Index& position, Indices& variables) const;
  Index PositionOf(const Indices& variables) const;

  std::vector<int> numbers;
  Shape shape;
};

// One side of a batch of matrix products, by the variables batch, line and term.
struct Side {
  Shape shape;
  Expr value;
  Expr stored;  // as in Contraction::Operand
  bool is_constant = false;
};

struct ProductForm {
  Axes batch;
  Axes rows;
  Axes columns;  // these have the last axis of the result
  Side left;
  Side right;
};

std::optional<ProductForm> AsProduct(const StageGraph& graph, TensorId id);

// A stage that reads some reductions only at its own row.
struct RowForm {
  Axes rows;
  Axes rest;        // of a map
  Shape statistic;  // the shape of the reductions
};

std::optional<RowForm> AsRows(const StageGraph& graph, TensorId id,
                              std::span<const TensorId> fused);

// A product with a softmax of another one. The variables are those of the outer product.
struct AttentionForm {
  Axes batch;
  Axes rows;
  Axes columns;
  Side queries;
  Side keys;
  Side values;                // its lines are the columns, and its terms the keys
  Expr score;                 // from the inner product's accumulator
  double factor = 1;          // of the exponentials
  bool may_hide_all = false;  // a row of -inf has the sum 0, and not NaN
  TensorId sum = -1;
};

std::optional<AttentionForm> AsAttention(const StageGraph& graph, TensorId id,
                                         std::span<const TensorId> fused);

}  // namespace hone::gpu
