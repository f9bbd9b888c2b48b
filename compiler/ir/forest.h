#pragma once

#include <optional>
#include <span>

#include "compiler/ir/tensor.h"

namespace hone {

// What a kForest stage of shape [rows, groups, width] and inner shape [columns, trees, depth,
// fields] means. Each row goes down each tree of a group, and the `width` values of the leaves that
// it reaches are reduced in the order of the trees.
//
// `term` is the row's key in a column: an integer as wide as the result. `position` reads the table
// and `value` the leaves' values, both at Accumulator(). The table has a record for each tree, then
// the leaves as nodes -leaves to -1, which lead to themselves, and then the splits from 0. A tree's
// splits are neighbours, and each comes before its children.
struct Forest {
  enum TreeField : uint8_t { kRoot, kBegin, kEnd, kDepth, kTreeFields };
  // A row goes high if its key, under the mask where nodes have one, is above the threshold.
  enum NodeField : uint8_t { kColumn, kThreshold, kLow, kHigh, kMask };

  int64_t groups = 1;
  int64_t width = 1;
  int64_t columns = 1;
  int64_t trees = 1;  // in each group
  int64_t depth = 1;  // of the deepest
  int64_t fields = kMask;
  int64_t leaves = 0;
  int64_t splits = 0;

  bool has_masks() const { return fields > kMask; }
  // Where in the table node 0 starts.
  int64_t origin() const { return groups * trees * kTreeFields + leaves * fields; }
  int64_t table_size() const { return origin() + splits * fields; }
};

// Nothing if it is another kind of stage, or if its parts do not fit each other.
std::optional<Forest> ForestOf(const Tensor& stage, std::span<const Tensor> tensors);

// A table whose leaves lead to themselves, and which is otherwise zero.
class ForestTable {
 public:
  ForestTable(const Forest& forest, DType type);

  // `tree` counts through all groups.
  void SetTree(int64_t tree, int64_t root, int64_t begin, int64_t end, int64_t depth);
  void SetNode(int64_t node, int64_t column, int64_t threshold, int64_t low, int64_t high,
               int64_t mask = -1);
  const Bytes& data() const { return data_; }

 private:
  void Set(int64_t position, int64_t value);

  Forest forest_;
  DType type_;
  Bytes data_;
};

// An integer of the same width that is ordered as the float is, with both zeros as 0.
Expr OrderedKey(const Expr& x);
int64_t OrderedKey(const Scalar& x);

}  // namespace hone
