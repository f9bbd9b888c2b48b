#pragma once

#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Computes a subgraph faster than the interpreter would, given time to compile it.
using FastEvaluator =
    std::function<absl::StatusOr<Bytes>(const Subgraph& subgraph, std::span<const Bytes> operands)>;

// Computes each stage that reads only constants and depends on no size.
// InvalidArgument if one has an index out of range.
absl::Status FoldConstants(Graph& graph, const FastEvaluator& evaluate_large);

// The same after AddOutputCopies: an exit stays a stage, since only a kernel fills its buffer.
absl::Status FoldConstantsButExits(Graph& graph, const FastEvaluator& evaluate_large);

}  // namespace hone
