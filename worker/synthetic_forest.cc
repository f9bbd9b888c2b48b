#include "worker/synthetic_forest.h"

#include <algorithm>
#include <random>

#include "compiler/ir/forest.h"

namespace hone {
namespace {

// Of a value that so large a share of those from -1 to 1 is below.
int64_t KeyAt(double share, DType type) {
  return OrderedKey(Scalar::FromDouble(type, 2 * share - 1));
}

class Grower {
 public:
  Grower(const Forest& forest, const Tensor& stage)
      : forest_(forest), type_(stage.type), table_(forest, stage.term.type()) {}

  Bytes Run() {
    const int64_t trees = forest_.groups * forest_.trees;
    for (int64_t tree = 0; tree < trees; ++tree) {
      const int64_t begin = next_split_;
      deepest_ = 0;
      const int64_t root = Grow((forest_.splits - begin) / (trees - tree), 0);
      table_.SetTree(tree, root, begin, next_split_, deepest_);
    }
    return table_.data();
  }

  double Unit() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

 private:
  int64_t Grow(int64_t splits, int64_t level) {
    deepest_ = std::max(deepest_, level);
    if (splits == 0 || level == forest_.depth)
      return next_leaf_++ % forest_.leaves - forest_.leaves;
    const int64_t node = next_split_++;
    const int64_t room = (int64_t{1} << std::min<int64_t>(forest_.depth - level - 1, 60)) - 1;
    const int64_t rest = std::min(splits - 1, 2 * room);
    const int64_t left = std::clamp(Below(rest + 1), std::max<int64_t>(rest - room, 0), room);
    const int64_t low = Grow(left, level + 1);
    const int64_t high = Grow(rest - left, level + 1);
    // As in a trained tree, more rows go to the larger side.
    const double share = static_cast<double>(left + 1) / static_cast<double>(rest + 2);
    table_.SetNode(node, Below(forest_.columns), KeyAt(share, type_), low, high);
    return node;
  }

  int64_t Below(int64_t limit) { return static_cast<int64_t>(Unit() * static_cast<double>(limit)); }

  Forest forest_;
  DType type_;
  ForestTable table_;
  std::mt19937_64 random_{1};
  int64_t next_split_ = 0;
  int64_t next_leaf_ = 0;
  int64_t deepest_ = 0;
};

}  // namespace

std::map<TensorId, Bytes> SyntheticForest(const Subgraph& subgraph) {
  std::map<TensorId, Bytes> operands;
  const Tensor& stage = subgraph.result();
  const std::optional<Forest> forest = ForestOf(stage, subgraph.tensors);
  if (!forest) return operands;
  Grower grower(*forest, stage);
  if (stage.term->op == Op::kLoad) {
    const Tensor& keys = subgraph.tensors[stage.term->tensor];
    Bytes& data = operands[stage.term->tensor] = Bytes::Allocate(keys.bytes());
    for (int64_t i = 0; i < keys.elements(); ++i) {
      Scalar::FromInteger(keys.type, KeyAt(grower.Unit(), stage.type))
          .Write(data.mutable_data(), i);
    }
  }
  operands[stage.position->tensor] = grower.Run();
  return operands;
}

}  // namespace hone
