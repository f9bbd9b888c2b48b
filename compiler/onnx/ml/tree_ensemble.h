#pragma once

#include <vector>

#include "compiler/onnx/node.h"

namespace hone::onnx {

// The trees of a node, whichever operator it is. Every index is in range, but there may be cycles.
struct TreeEnsemble {
  // As TreeEnsemble numbers them.
  enum class Mode : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
  // The index of a split, or ~ that of a leaf.
  using Child = int64_t;
  struct Split {
    Mode mode = Mode::kAtMost;
    bool takes_nan = false;  // whether NaN passes the test
    int64_t feature = 0;
    double value = 0;
    std::vector<double> members;
    Child yes = 0;
    Child no = 0;
  };
  using Vote = std::pair<int64_t, double>;  // a target and a weight

  int64_t targets = 1;
  std::vector<Child> roots;
  std::vector<Split> splits;
  std::vector<std::vector<Vote>> leaves;
};

// Of TreeEnsembleRegressor, with the prefix "target", or TreeEnsembleClassifier, with "class".
TreeEnsemble ReadNodeLists(const Node& node, const std::string& prefix, int64_t targets);
// Of TreeEnsemble.
TreeEnsemble ReadSplitLists(const Node& node);

// An attribute of floats, or else the one whose name adds "_as_tensor". Empty without either.
std::vector<double> FloatsOrTensor(const Node& node, const std::string& name);

}  // namespace hone::onnx
