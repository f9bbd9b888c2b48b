#pragma once

#include <vector>

#include "compiler/onnx/ml/tree_ensemble.h"

namespace hone::onnx {

// Trees with two kinds of split, in which equal parts are stored once. Converters write a
// category's split as a chain of tests, each with a copy of one subtree: here it is one split
// again.
struct NormalTrees {
  using Child = TreeEnsemble::Child;  // a split is counted within its tree
  struct Split {
    int64_t feature = 0;
    int64_t set = -1;       // if there is one, its members go high
    int64_t threshold = 0;  // or else the values whose OrderedKey is above this
    bool nan_is_high = false;
    Child low = 0;
    Child high = 0;
  };
  struct Tree {
    Child root = 0;
    std::vector<Split> splits;  // each before its children
  };

  std::vector<Tree> trees;
  std::vector<std::vector<double>> sets;
  std::vector<std::vector<TreeEnsemble::Vote>> leaves;
};

// For features of this float type. Refuses a cycle.
NormalTrees Normalize(const TreeEnsemble& ensemble, DType type, Builder& builder);

}  // namespace hone::onnx
