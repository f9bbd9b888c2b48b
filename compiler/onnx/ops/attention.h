#pragma once

#include <optional>

#include "compiler/onnx/node.h"

// The parts that ONNX's attention operators share with those of com.microsoft.
namespace hone::onnx {

// From [batch, tokens, heads * size] to [batch, heads, tokens, size], and back.
Array SplitHeads(const Array& x, const Index& heads);
Array JoinHeads(const Array& x);
// Keys or values for each head of the queries, of which a run shares one.
Array SharedByGroups(const Array& x, const Array& queries);
// A softmax that gives zeros for a row whose keys are all hidden.
Array AttentionWeights(const Array& scores);
// [batch, heads, queries, keys]. The default scale is 1 / sqrt(size).
Array ScaledScores(const Array& queries, const Array& keys, std::optional<double> scale);
// The row of a matrix for each id. `checked` is CheckedPosition or CheckedOffset.
Array RowsAt(const Array& table, const Array& ids, Expr (*checked)(const Expr&, const Index&));
// Turns pairs of values in each head, as the node's attributes say. The tables broadcast to
// [batch, tokens, pairs].
Array Rotated(const Node& node, const Array& x, const Array& cosines, const Array& sines);
// The same for the first `rotated` values. A pair is two neighbours, or else one from each half.
Array Rotated(const Array& x, const Array& cosines, const Array& sines, const Index& rotated,
              bool is_interleaved);

}  // namespace hone::onnx
