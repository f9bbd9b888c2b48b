#pragma once

#include <optional>

#include "compiler/onnx/node.h"

// The parts that ONNX's attention operators share with those of com.microsoft.
namespace hone::onnx {

// From [batch, tokens, heads * size] to [batch, heads, tokens, size], and back.
Array SplitHeads(const Array& x, const Index& heads);
Array JoinHeads(const Array& x);
// [batch, heads, queries, keys]. The default scale is 1 / sqrt(size).
Array ScaledScores(const Array& queries, const Array& keys, std::optional<double> scale);
// The row of a matrix for each id. `checked` is CheckedPosition or CheckedOffset.
Array RowsAt(const Array& table, const Array& ids, Expr (*checked)(const Expr&, const Index&));
// Turns pairs of values in each head, as the node's attributes say. The tables broadcast to
// [batch, tokens, pairs].
Array Rotated(const Node& node, const Array& x, const Array& cosines, const Array& sines);

}  // namespace hone::onnx
