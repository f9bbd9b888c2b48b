#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Computes a subgraph's result on this machine, with its plain schedule. An operand that it does
// not read may be empty. Recently compiled code is reused. OutOfRange for a bad index. Thread-safe.
absl::StatusOr<Bytes> RunOnce(const Subgraph& subgraph, std::span<const Bytes> operands);

}  // namespace hone
