#pragma once

#include <vector>

#include "compiler/rewrite/stage_graph.h"

// What the algorithms that mix their inputs have in common. docs/arithmetic.md has their rules.
namespace hone {

// The element of a line at a position. It folds where a register tile holds the whole line.
Expr Pick(const std::vector<Expr>& line, const Index& position);

// The variables of these axes.
Indices Subscripts(const std::vector<int>& axes, const Indices& variables);

// A reduction to the largest magnitude of `weight` for each point of the axes `kept`, and at least
// 2^-60. An input that is scaled by it and would overflow in a transform still counts as too large.
Tensor LargestWeights(const Expr& weight, const Shape& extents, const std::vector<int>& kept);

// An int32 that orders floats by their magnitude, with NaN last.
Expr MagnitudeBits(const Expr& value);

// Of the MagnitudeBits of a block's largest input, and of the least among its results' largest.
Expr SuitsMixing(const Expr& largest, const Expr& least);

}  // namespace hone
