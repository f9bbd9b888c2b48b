#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"
#include "base/bytes.h"
#include "compiler/ir/subgraph.h"

namespace hone {

// Memory for a kernel to write, between two guard zones.
class GuardedBuffer {
 public:
  // Makes it this large, and fills it and its guards with a NaN that no arithmetic produces.
  void Reset(int64_t bytes);
  Bytes contents() const { return memory_.Slice(kGuardBytes, bytes_); }
  char* data() { return memory_.mutable_data() + kGuardBytes; }
  bool GuardsAreIntact() const;

 private:
  static constexpr int64_t kGuardBytes = 4096;

  Bytes memory_;
  int64_t bytes_ = 0;
};

// Errors say which element differs, and how. The tolerance is relative to the scale of the whole
// output, as other algorithms and orders of summation need.

// Compares some elements with the interpreter's: as many as a short time allows.
absl::Status SpotCheck(const Subgraph& subgraph, std::span<const Bytes> operands,
                       const Bytes& output);

// Compares every element.
absl::Status CompareOutputs(const Subgraph& subgraph, const Bytes& expected, const Bytes& actual);

}  // namespace hone
