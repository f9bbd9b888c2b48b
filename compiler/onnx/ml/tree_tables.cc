#include "compiler/onnx/ml/tree_tables.h"

#include <algorithm>
#include <array>
#include <set>

#include "compiler/ir/forest.h"
#include "compiler/onnx/arrays.h"
#include "compiler/onnx/ml/tree_columns.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

using Child = NormalTrees::Child;
using Split = NormalTrees::Split;

class Tabulator {
 public:
  Tabulator(const TreeEnsemble& ensemble, const Array& x, Reducer reducer)
      : x_(x),
        builder_(*x.builder),
        reducer_(reducer),
        key_type_(x.type == DType::kFloat64 ? DType::kInt64 : DType::kInt32),
        targets_(ensemble.targets),
        normal_(Normalize(ensemble, x.type, builder_)),
        columns_(normal_) {}

  Array Run() {
    const std::vector<std::vector<int64_t>> groups = Groups();
    forest_.groups = std::ssize(groups);
    forest_.width = targets_ / forest_.groups;
    forest_.columns = columns_.count();
    forest_.fields = Forest::kMask + (columns_.has_categories() ? 1 : 0);
    // One more has no votes, for the trees that make the groups equally long.
    forest_.leaves = std::ssize(normal_.leaves) + 1;
    for (const auto& group : groups) forest_.trees = std::max(forest_.trees, std::ssize(group));
    for (const NormalTrees::Tree& tree : normal_.trees) forest_.splits += StartsOf(tree).back();
    builder_.Spend(forest_.groups * forest_.trees + forest_.leaves * forest_.width / 8);

    ForestTable table(forest_, key_type_);
    int64_t number = 0;
    for (const std::vector<int64_t>& group : groups) {
      for (int64_t i = 0; i < forest_.trees; ++i, ++number) {
        if (i < group.size()) AddTree(normal_.trees[group[i]], number, table);
        if (i >= group.size()) table.SetTree(number, -1, 0, 0, 0);
      }
    }
    const Array totals = builder_.Trees(
        forest_, reducer_, columns_.KeysOf(x_, key_type_),
        builder_.Data({.type = key_type_, .shape = {forest_.table_size()}, .data = table.data()}),
        builder_.Data(
            {.type = x_.type, .shape = {forest_.leaves * forest_.width}, .data = Leaves()}));
    return Reshape(totals, {x_.shape[0], targets_});
  }

 private:
  // By target where each tree has just one, as in boosting. Otherwise leaves hold all targets.
  std::vector<std::vector<int64_t>> Groups() const {
    builder_.Spend(targets_);
    std::vector<std::vector<int64_t>> by_target(targets_);
    std::vector<int64_t> all;
    bool are_single = true;
    for (const NormalTrees::Tree& tree : normal_.trees) {
      std::set<int64_t> targets;
      const auto note = [&](Child child) {
        if (child >= 0 || targets.size() > 1) return;
        for (const auto& [target, weight] : normal_.leaves[~child]) targets.insert(target);
      };
      note(tree.root);
      for (const Split& split : tree.splits)
        std::ranges::for_each(std::array{split.low, split.high}, note);
      are_single = are_single && targets.size() <= 1;
      by_target[targets.empty() ? 0 : *targets.begin()].push_back(std::ssize(all));
      all.push_back(std::ssize(all));
    }
    return are_single ? by_target : std::vector<std::vector<int64_t>>{all};
  }

  // Where the tests of each split start, and then their number.
  std::vector<int64_t> StartsOf(const NormalTrees::Tree& tree) const {
    std::vector<int64_t> starts = {0};
    for (const Split& split : tree.splits) {
      starts.push_back(starts.back() + (split.set < 0 ? 1 : std::ssize(columns_.TestsOf(split))));
    }
    return starts;
  }

  void AddTree(const NormalTrees::Tree& tree, int64_t number, ForestTable& table) {
    const std::vector<int64_t> starts = StartsOf(tree);
    const auto node_of = [&](Child child) {
      return child < 0 ? ~child - forest_.leaves : next_split_ + starts[child];
    };
    std::vector<int64_t> heights(tree.splits.size());
    const auto height_of = [&](Child child) { return child < 0 ? 0 : heights[child]; };
    for (Child id = std::ssize(tree.splits) - 1; id >= 0; --id) {
      const Split& split = tree.splits[id];
      int64_t node = node_of(id);
      for (const auto& [column, threshold, mask] : columns_.TestsOf(split)) {
        const bool is_last = node + 1 == node_of(id + 1);
        table.SetNode(node, column, threshold, is_last ? node_of(split.low) : node + 1,
                      node_of(split.high), mask);
        ++node;
      }
      heights[id] = node - node_of(id) + std::max(height_of(split.low), height_of(split.high));
    }
    table.SetTree(number, node_of(tree.root), next_split_, next_split_ + starts.back(),
                  height_of(tree.root));
    forest_.depth = std::max(forest_.depth, height_of(tree.root));
    next_split_ += starts.back();
  }

  Bytes Leaves() const {
    const DType type = x_.type;
    Bytes data = Bytes::Allocate(forest_.leaves * forest_.width * ByteSize(type));
    for (int64_t i = 0; i < forest_.leaves * forest_.width; ++i) {
      IdentityOf(reducer_, type).Write(data.mutable_data(), i);
    }
    for (int64_t leaf = 0; leaf < normal_.leaves.size(); ++leaf) {
      for (const auto& [target, weight] : normal_.leaves[leaf]) {
        const int64_t i = leaf * forest_.width + target % forest_.width;
        const std::array both = {Scalar::Read(type, data.data(), i),
                                 Scalar::FromDouble(type, weight)};
        EvaluateOp(OpOf(reducer_), type, both).Write(data.mutable_data(), i);
      }
    }
    return data;
  }

  const Array& x_;
  Builder& builder_;
  Reducer reducer_;
  DType key_type_;
  int64_t targets_;
  NormalTrees normal_;
  TreeColumns columns_;
  Forest forest_;
  int64_t next_split_ = 0;
};

}  // namespace

Array TreeTotals(const TreeEnsemble& ensemble, const Array& x, Reducer reducer) {
  int64_t last = 0;
  for (const TreeEnsemble::Split& split : ensemble.splits) last = std::max(last, split.feature);
  x.sizes().AtLeast(x.shape[1], last + 1, "a tree tests the feature ", last,
                    ", but the input has the shape ", x.shape);
  return Tabulator(ensemble, x, reducer).Run();
}

}  // namespace hone::onnx
