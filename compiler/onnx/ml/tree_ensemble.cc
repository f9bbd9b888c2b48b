#include "compiler/onnx/ml/tree_ensemble.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/onnx/limits.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

using Mode = TreeEnsemble::Mode;

constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                       "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};

std::vector<double> TensorValues(const Node& node, const std::string& name) {
  std::vector<double> values;
  if (!node.Has(name)) return values;
  for (const Scalar& element : node.builder().Elements(node.TensorAttribute(name))) {
    values.push_back(element.AsDouble());
  }
  return values;
}

// Lists that have an entry for each of the same things.
class Lists {
 public:
  Lists(const Node& node, std::string first)
      : node_(node), first_(std::move(first)), size_(node.Ints(first_).size()) {}

  size_t size() const { return size_; }
  std::vector<int64_t> Ints(const std::string& name) const {
    return Checked(name, node_.Ints(name));
  }
  std::vector<int64_t> Flags(const std::string& name) const {
    return node_.Ints(name).empty() ? std::vector<int64_t>(size_) : Ints(name);
  }
  std::vector<double> Tensor(const std::string& name) const {
    return Checked(name, TensorValues(node_, name));
  }

  template <typename T>
  std::vector<T> Checked(const std::string& name, std::vector<T> list) const {
    Require(list.size() == size_, name, " has ", list.size(), " entries, but ", first_, " has ",
            size_);
    return list;
  }

 private:
  const Node& node_;
  std::string first_;
  size_t size_;
};

int64_t Feature(int64_t feature) {
  Require(feature >= 0 && feature < kMaxElements, "a tree tests the feature ", feature);
  return feature;
}

TreeEnsemble::Vote CheckedVote(int64_t target, double weight, int64_t targets) {
  Require(target >= 0 && target < targets, "a leaf has a weight for the target or class ", target,
          ", but there are ", targets);
  return {target, weight};
}

}  // namespace

std::vector<double> FloatsOrTensor(const Node& node, const std::string& name) {
  std::vector<double> values = node.Floats(name);
  return values.empty() ? TensorValues(node, name + "_as_tensor") : values;
}

TreeEnsemble ReadNodeLists(const Node& node, const std::string& prefix, int64_t targets) {
  const Lists nodes(node, "nodes_treeids");
  const std::vector<int64_t> trees = nodes.Ints("nodes_treeids");
  const std::vector<int64_t> ids = nodes.Ints("nodes_nodeids");
  const std::vector<int64_t> features = nodes.Ints("nodes_featureids");
  const std::vector<int64_t> yes = nodes.Ints("nodes_truenodeids");
  const std::vector<int64_t> no = nodes.Ints("nodes_falsenodeids");
  const std::vector<int64_t> takes_nan = nodes.Flags("nodes_missing_value_tracks_true");
  const auto modes = nodes.Checked("nodes_modes", node.Strings("nodes_modes"));
  const auto values = nodes.Checked("nodes_values", FloatsOrTensor(node, "nodes_values"));

  TreeEnsemble ensemble{.targets = targets};
  absl::flat_hash_map<std::pair<int64_t, int64_t>, TreeEnsemble::Child> children;
  children.reserve(nodes.size());
  absl::flat_hash_set<int64_t> started;
  int64_t splits = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const TreeEnsemble::Child child = modes[i] == "LEAF" ? ~std::ssize(ensemble.leaves) : splits++;
    if (child < 0) ensemble.leaves.emplace_back();
    Require(children.try_emplace({trees[i], ids[i]}, child).second, "tree ", trees[i],
            " has the node ", ids[i], " twice");
    if (started.insert(trees[i]).second) ensemble.roots.push_back(child);
  }
  const auto find = [&](int64_t tree, int64_t id) {
    const auto found = children.find({tree, id});
    Require(found != children.end(), "tree ", tree, " lacks its node ", id);
    return found->second;
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    const auto* mode = std::ranges::find(kModes, modes[i]);
    Require(mode != std::end(kModes), "a tree has the unknown mode ", Quoted{modes[i]});
    ensemble.splits.push_back({.mode = static_cast<Mode>(mode - kModes),
                               .takes_nan = takes_nan[i] != 0,
                               .feature = Feature(features[i]),
                               .value = values[i],
                               .yes = find(trees[i], yes[i]),
                               .no = find(trees[i], no[i])});
  }

  const Lists votes(node, prefix + "_treeids");
  const std::vector<int64_t> voting_trees = votes.Ints(prefix + "_treeids");
  const std::vector<int64_t> voters = votes.Ints(prefix + "_nodeids");
  const std::vector<int64_t> voted = votes.Ints(prefix + "_ids");
  const auto weights =
      votes.Checked(prefix + "_weights", FloatsOrTensor(node, prefix + "_weights"));
  for (size_t i = 0; i < votes.size(); ++i) {
    // Some converters give weights to splits, where no row ends.
    if (const TreeEnsemble::Child leaf = find(voting_trees[i], voters[i]); leaf < 0) {
      ensemble.leaves[~leaf].push_back(CheckedVote(voted[i], weights[i], targets));
    }
  }
  return ensemble;
}

TreeEnsemble ReadSplitLists(const Node& node) {
  TreeEnsemble ensemble{.targets = node.Count("n_targets", 1)};
  const Lists leaves(node, "leaf_targetids");
  const std::vector<int64_t> voted = leaves.Ints("leaf_targetids");
  const std::vector<double> weights = leaves.Tensor("leaf_weights");
  for (size_t i = 0; i < leaves.size(); ++i) {
    ensemble.leaves.push_back({CheckedVote(voted[i], weights[i], ensemble.targets)});
  }

  const Lists splits(node, "nodes_featureids");
  const std::vector<int64_t> features = splits.Ints("nodes_featureids");
  const std::vector<int64_t> yes = splits.Ints("nodes_truenodeids");
  const std::vector<int64_t> no = splits.Ints("nodes_falsenodeids");
  const std::vector<int64_t> yes_is_leaf = splits.Ints("nodes_trueleafs");
  const std::vector<int64_t> no_is_leaf = splits.Ints("nodes_falseleafs");
  const std::vector<int64_t> takes_nan = splits.Flags("nodes_missing_value_tracks_true");
  const std::vector<double> modes = splits.Tensor("nodes_modes");
  const std::vector<double> values = splits.Tensor("nodes_splits");
  const std::vector<double> members = TensorValues(node, "membership_values");
  const auto find = [&](int64_t index, bool is_leaf) {
    Require(index >= 0 && index < (is_leaf ? leaves : splits).size(), "a tree lacks its ",
            is_leaf ? "leaf " : "node ", index);
    return is_leaf ? ~index : index;
  };
  auto member = members.begin();
  for (size_t i = 0; i < splits.size(); ++i) {
    Require(modes[i] >= 0 && modes[i] <= static_cast<int>(Mode::kMember),
            "nodes_modes must be from 0 to 6");
    TreeEnsemble::Split& split = ensemble.splits.emplace_back();
    split = {.mode = static_cast<Mode>(static_cast<int>(modes[i])),
             .takes_nan = takes_nan[i] != 0,
             .feature = Feature(features[i]),
             .value = values[i],
             .yes = find(yes[i], yes_is_leaf[i] != 0),
             .no = find(no[i], no_is_leaf[i] != 0)};
    if (split.mode != Mode::kMember) continue;
    Require(member != members.end(), "membership_values lacks the set of node ", i);
    const auto end = std::find_if(member, members.end(), [](double x) { return std::isnan(x); });
    split.members.assign(member, end);
    member = end == members.end() ? end : end + 1;
  }
  for (const int64_t root : node.Ints("tree_roots")) ensemble.roots.push_back(find(root, false));
  return ensemble;
}

}  // namespace hone::onnx
