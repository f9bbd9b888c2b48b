#pragma once

#include <span>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Errors say which element differs, and how. The tolerance is relative to the scale of the whole
// output, as other algorithms and orders of summation need.

// Compares some elements with the interpreter's: as many as a short time allows.
absl::Status SpotCheck(const Subgraph& subgraph, std::span<const Bytes> operands,
                       const Bytes& output);

// Compares every element.
absl::Status CompareOutputs(const Subgraph& subgraph, const Bytes& expected, const Bytes& actual);

}  // namespace hone
