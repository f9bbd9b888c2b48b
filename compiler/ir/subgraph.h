#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/tensor.h"

namespace hone {

// A run-time size that a subgraph uses. Its code takes the whole range, and is tuned at one value.
struct SizeUse {
  int id = 0;
  Range range;
  int64_t tuned_at = 0;
  // Subgraphs that differ only in `tuned_at` pack their weights alike, to suit this value.
  int64_t packed_at = 0;
};

// The shortcuts that a product must do without, since they would change the model's results.
struct Strictness {
  bool forbids_mixing = false;
  bool keeps_subnormals = false;

  friend bool operator==(const Strictness&, const Strictness&) = default;
};

// In a plan, an operand that has this many bytes starts at a multiple of them, as GPUs need.
inline constexpr int64_t kOperandAlignment = 16;

// The unit of tuning and of code generation: its operands (inputs and constants without data),
// then one or more stages, of which the last is the result. It holds no names, and of the
// constants only scalars.
struct Subgraph {
  std::vector<Tensor> tensors;
  std::vector<SizeUse> sizes;  // in order of id
  Strictness strictness;
  // How many pairs of its int8 weights, times any bytes, nearly always add up within 16 bits. Only
  // speed depends on this being right.
  int headroom = 0;

  int operand_count() const;
  const Tensor& result() const { return tensors.back(); }
  // Whether subnormals may count as zero throughout. Only products gain enough by that.
  bool MayFlushSubnormals() const;
  // By id, the values that it is tuned at.
  std::vector<int64_t> Point() const;
};

// The subgraph with fixed shapes, at its own point.
Subgraph Specialize(Subgraph subgraph);

// The canonical text, which starts with its format version. It is how a subgraph is stored and
// sent, and equal subgraphs have equal texts.
std::string ToText(const Subgraph& subgraph);

// Checks structure, types and sizes, so compiling the result is safe whatever the text's source.
// Running it is not: nothing proves that its loads stay in bounds.
absl::StatusOr<Subgraph> ParseSubgraph(std::string_view text);

// The same notation for any list of tensors, with their names, for people to read.
std::string PrintTensors(const std::vector<Tensor>& tensors);

// 32 hexadecimal digits that identify the subgraph with this canonical text.
std::string SubgraphKey(std::string_view text);

// A short label for tables, such as "contract 3136x64 over 64". A run-time extent
// shows as the value that it is tuned at: "~14".
std::string Describe(const Subgraph& subgraph);

// How its products' weights are kept: "int4", "int8", "fp8", "fp16" or "bf16", and else "fp32".
std::string PrecisionOf(const Subgraph& subgraph);

// The work that the definition asks for, whatever the algorithm, at the subgraph's point.
struct Workload {
  double flops = 0;
  double constant_bytes = 0;    // read
  double activation_bytes = 0;  // read and written at the boundary
  // The share of the flops that is in products of two bytes, and of two bfloat16 values.
  double byte_share = 0;
  double bfloat16_share = 0;
  double half_weight_share = 0;  // in products whose weights are of a half type
};
Workload WorkloadOf(const Subgraph& subgraph);

}  // namespace hone
