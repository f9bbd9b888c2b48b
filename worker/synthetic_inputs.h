#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Floats lie in [low, high), integers in [0, high), and most bools are true. The same arguments
// give the same values.
Bytes SyntheticValues(DType type, int64_t count, double low, double high, uint64_t seed);

// Operands that keep a subgraph's results well scaled and its indices in range.
std::vector<Bytes> SyntheticOperands(const Subgraph& subgraph);

// Whether any expression of the subgraph has one of these operations.
bool UsesAny(const Subgraph& subgraph, std::initializer_list<Op> ops);

}  // namespace hone
