#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/draft_file.h"
#include "compiler/library/compiled_task.h"
#include "compiler/model.h"

namespace hone {

inline constexpr int64_t kHugePage = 2 << 20;

// The constants that kernels read, as one block in the order of first use. Equal ones appear once,
// and one that is only read in a prepared form does not appear at all.
class Weights {
 public:
  static constexpr int64_t kAbsent = -1;

  // Both arguments must outlive the object.
  Weights(const Model& model, std::span<const CompiledTask> tasks);

  int64_t bytes() const { return bytes_; }
  // Those that only fallbacks read come after these, and take no memory until one runs.
  int64_t usual_bytes() const { return usual_bytes_; }
  // Where a variant of a call finds its operands and then its prepared constants. kAbsent for an
  // operand that is not a constant, or that the kernel does not read. The fallback counts as one
  // more variant.
  const std::vector<int64_t>& OffsetsOf(int call, size_t variant) const {
    return offsets_[call][variant];
  }

  // Computes the prepared constants, and holds only one for each thread in memory.
  absl::Status WriteTo(const DraftFile& file, int64_t file_offset, int threads) const;

 private:
  class Builder;
  struct Piece {
    int64_t offset = 0;
    const Subgraph* recipe = nullptr;  // null for a constant as it is, which is operands[0]
    std::vector<Bytes> operands;
  };

  std::vector<Piece> pieces_;
  std::vector<std::vector<std::vector<int64_t>>> offsets_;
  int64_t bytes_ = 0;
  int64_t usual_bytes_ = 0;
};

}  // namespace hone
