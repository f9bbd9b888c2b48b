#include "compiler/onnx/ml/tree_forms.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/forest.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

using Child = TreeEnsemble::Child;
using Mode = TreeEnsemble::Mode;
using Split = NormalTrees::Split;

// The position of an equal item, which is added if there is none.
template <typename T>
int64_t Intern(const T& item, std::vector<T>& items, absl::flat_hash_map<T, int64_t>& known) {
  const auto [entry, is_new] = known.try_emplace(item, items.size());
  if (is_new) items.push_back(item);
  return entry->second;
}

class Normalizer {
 public:
  Normalizer(const TreeEnsemble& ensemble, DType type, Builder& builder)
      : ensemble_(ensemble), type_(type), builder_(builder), visits_(ensemble.splits.size()) {}

  NormalTrees Run() && {
    for (const Child root : ensemble_.roots) {
      splits_.clear();
      known_splits_.clear();
      if (root >= 0) Visit(root);
      normal_.trees.push_back(Reachable(NormalOf(root)));
    }
    return std::move(normal_);
  }

 private:
  struct Visited {
    int64_t tree = -1;
    bool is_done = false;
    Child normal = 0;
  };

  // Without recursion, since a tree may be a long chain.
  void Visit(Child root) {
    const int64_t tree = std::ssize(normal_.trees);
    std::vector<Child> path;
    const auto enter = [&](Child child) {
      if (child < 0) return false;
      Visited& visit = visits_[child];
      Require(visit.tree != tree || visit.is_done, "tree ", tree, " has a cycle");
      if (visit.tree == tree) return false;
      if (visit.tree >= 0) builder_.Spend(8);  // Trees may share splits.
      visit = {.tree = tree};
      path.push_back(child);
      return true;
    };
    enter(root);
    while (!path.empty()) {
      const TreeEnsemble::Split& split = ensemble_.splits[path.back()];
      if (enter(split.no) || enter(split.yes)) continue;
      visits_[path.back()] = {tree, true, NormalOf(split)};
      path.pop_back();
    }
  }

  Child NormalOf(Child child) {
    return child >= 0 ? visits_[child].normal
                      : ~Intern(ensemble_.leaves[~child], normal_.leaves, known_leaves_);
  }

  Child NormalOf(const TreeEnsemble::Split& split) {
    const Child yes = NormalOf(split.yes);
    const Child no = NormalOf(split.no);
    if (split.mode == Mode::kUnequal)
      return Membership(split.feature, {split.value}, false, no, yes);
    if (split.mode >= Mode::kEqual) {
      return Membership(split.feature,
                        split.mode == Mode::kEqual ? std::vector{split.value} : split.members,
                        split.takes_nan, yes, no);
    }
    if (std::isnan(split.value)) return Membership(split.feature, {}, split.takes_nan, yes, no);
    // The last value of the features' type on the low side, so that rounding moves no row.
    const Scalar rounded = Scalar::FromDouble(type_, split.value);
    const bool equal_is_high = split.mode == Mode::kBelow || split.mode == Mode::kAtLeast;
    const bool is_high =
        rounded.AsDouble() > split.value || (rounded.AsDouble() == split.value && equal_is_high);
    const bool yes_is_high = split.mode >= Mode::kAtLeast;
    return Add({.feature = split.feature,
                .threshold = OrderedKey(rounded) - (is_high ? 1 : 0),
                .nan_is_high = split.takes_nan == yes_is_high,
                .low = yes_is_high ? no : yes,
                .high = yes_is_high ? yes : no});
  }

  Child Membership(int64_t feature, std::vector<double> members, bool has_nan, Child inside,
                   Child outside) {
    builder_.Spend(std::ssize(members));
    std::erase_if(members, [&](double x) { return Scalar::FromDouble(type_, x).AsDouble() != x; });
    if (members.empty() && !has_nan) return outside;
    if (outside >= 0) {
      const Split& next = splits_[outside];
      if (next.set >= 0 && next.feature == feature && next.high == inside) {
        const std::vector<double>& others = normal_.sets[next.set];
        builder_.Spend(std::ssize(others) / 8);
        members.insert(members.end(), others.begin(), others.end());
        has_nan = has_nan || next.nan_is_high;
        outside = next.low;
      }
    }
    std::ranges::sort(members);
    members.erase(std::unique(members.begin(), members.end()), members.end());
    if (!known_sets_.contains(members)) builder_.Spend(std::ssize(members));
    return Add({.feature = feature,
                .set = Intern(members, normal_.sets, known_sets_),
                .nan_is_high = has_nan,
                .low = outside,
                .high = inside});
  }

  Child Add(const Split& split) {
    if (split.low == split.high) return split.low;
    const auto [entry, is_new] = known_splits_.try_emplace(
        {split.feature, split.set, split.threshold, split.nan_is_high, split.low, split.high},
        splits_.size());
    if (is_new) splits_.push_back(split);
    return entry->second;
  }

  // Children were added before their parents, so this reverses them.
  NormalTrees::Tree Reachable(Child root) const {
    NormalTrees::Tree tree{.root = std::min<Child>(root, 0)};
    std::vector<bool> is_reached(splits_.size());
    std::vector<Child> places(splits_.size());
    for (Child id = root; id >= 0; --id) {
      if (id != root && !is_reached[id]) continue;
      places[id] = std::ssize(tree.splits);
      tree.splits.push_back(splits_[id]);
      for (const Child child : {splits_[id].low, splits_[id].high}) {
        if (child >= 0) is_reached[child] = true;
      }
    }
    for (Split& split : tree.splits) {
      for (Child* child : {&split.low, &split.high}) *child = *child < 0 ? *child : places[*child];
    }
    return tree;
  }

  const TreeEnsemble& ensemble_;
  DType type_;
  Builder& builder_;
  std::vector<Visited> visits_;  // by split of the ensemble
  NormalTrees normal_;
  absl::flat_hash_map<std::vector<TreeEnsemble::Vote>, int64_t> known_leaves_;
  absl::flat_hash_map<std::vector<double>, int64_t> known_sets_;
  // Of the current tree.
  std::vector<Split> splits_;
  absl::flat_hash_map<std::tuple<int64_t, int64_t, int64_t, bool, Child, Child>, Child>
      known_splits_;
};

}  // namespace

NormalTrees Normalize(const TreeEnsemble& ensemble, DType type, Builder& builder) {
  return Normalizer(ensemble, type, builder).Run();
}

}  // namespace hone::onnx
