#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/tensor.h"

namespace hone {

// The unit of tuning and of code generation: its operands (inputs and constants without data),
// then one or more stages, of which the last is the result. It holds no names and no weights.
struct Subgraph {
  std::vector<Tensor> tensors;

  int operand_count() const;
  const Tensor& result() const { return tensors.back(); }
};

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

// A short label for tables, such as "contract 3136x64 over 64".
std::string Describe(const Subgraph& subgraph);

// The work that the definition asks for, whatever the algorithm.
struct Workload {
  double flops = 0;
  double constant_bytes = 0;    // read
  double activation_bytes = 0;  // read and written at the boundary
};
Workload WorkloadOf(const Subgraph& subgraph);

}  // namespace hone
