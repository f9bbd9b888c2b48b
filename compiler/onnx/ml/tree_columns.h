#pragma once

#include <map>
#include <vector>

#include "compiler/onnx/ml/tree_forms.h"

namespace hone::onnx {

// The keys that splits test. A feature has a column for each way that its NaN goes, in which NaN is
// the least or the greatest key, and columns of bits for the categories that sets name.
class TreeColumns {
 public:
  struct Test {
    int64_t column;
    int64_t threshold;
    int64_t mask;
  };

  explicit TreeColumns(const NormalTrees& normal);

  int64_t count() const { return count_; }
  bool has_categories() const { return !categorical_.empty(); }
  // A row goes high if it passes any.
  std::vector<Test> TestsOf(const NormalTrees::Split& split) const;
  // [rows, columns] integers of this type.
  Array KeysOf(const Array& x, DType type) const;

 private:
  struct Categories {
    std::map<double, int64_t> bits;
    int64_t first = 0;  // column
    int64_t end = 0;
  };

  Array OrderedKeys(const Array& x, DType type) const;
  Array CategoryBits(const Array& x, DType type) const;

  const NormalTrees& normal_;
  std::map<std::pair<int64_t, bool>, int64_t> ordered_;  // by feature, and whether NaN is high
  std::map<int64_t, Categories> categorical_;            // by feature
  int64_t count_ = 0;
};

}  // namespace hone::onnx
