#include "compiler/plan/extract.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/passes/axes.h"

namespace hone {
namespace {

std::vector<SizeUse> SizesIn(const std::vector<Tensor>& tensors) {
  std::map<int, Range> found;
  const auto search = [&](const Indices& indices) {
    for (const Index& index : indices) {
      index.ForEachAtom([&](const Atom& atom) {
        if (atom.kind == Atom::Kind::kSize) found[atom.id] = atom.range;
      });
    }
  };
  for (const Tensor& tensor : tensors) {
    search(tensor.IterationShape());
    tensor.ForEachNode([&](const Expr& expr) { search(expr->indices); });
  }
  std::vector<SizeUse> sizes;
  sizes.reserve(found.size());
  for (const auto& [id, range] : found) sizes.push_back({id, range, range.max, range.max});
  return sizes;
}

// From 0, so that layers which differ only in which sizes they use become one task.
void RenumberSizes(Extracted& extracted) {
  std::vector<int>& ids = extracted.sizes;
  for (SizeUse& size : extracted.subgraph.sizes) {
    ids.push_back(std::exchange(size.id, static_cast<int>(ids.size())));
  }
  const auto renumber = [&](Indices& indices) {
    for (Index& index : indices) {
      index = index.SubstituteSizes([&](const Atom& size) {
        return Index::Size(static_cast<int>(std::ranges::find(ids, size.id) - ids.begin()),
                           size.range);
      });
    }
  };
  for (Tensor& tensor : extracted.subgraph.tensors) {
    renumber(tensor.shape);
    renumber(tensor.inner_shape);
    tensor.Transform([&](const Expr& root) {
      return Rewrite(root, [&](const Expr& expr) {
        ExprNode node = *expr;
        renumber(node.indices);
        return Expr(std::move(node));
      });
    });
  }
}

// A result may be split without moving its elements. That takes a division out of the vectors,
// which pays if the runs between its steps can fill one.
void SplitLongRuns(Tensor& result, const std::vector<Tensor>& tensors) {
  constexpr int64_t kShortestRun = 16;
  Tensor split = result;
  AxisEditor(split, tensors).SplitForAddresses(false);
  if (split.rank() > result.rank() && split.shape.back() != result.shape.back() &&
      split.shape.back().range().min >= kShortestRun) {
    result = std::move(split);
  }
}

}  // namespace

Extracted ExtractSubgraph(const Graph& graph, const Group& group) {
  // A tensor that is gathered from keeps its shape for those loads, as an operand of its own.
  using Use = std::pair<TensorId, bool>;
  const auto use_of = [](const Expr& load) { return Use{load->tensor, !load->operands.empty()}; };
  const auto stage_number = [&](TensorId id) {
    return static_cast<size_t>(std::ranges::find(group, id) - group.begin());
  };
  std::map<Use, TensorId> numbers;
  std::vector<std::pair<Use, Range>> operands;  // with the elements read
  for (const TensorId id : group) {
    for (const Expr& load : graph[id].Loads()) {
      if (stage_number(load->tensor) < group.size()) continue;
      const Range read = AddressOf(load, graph.tensors).range();
      const auto [entry, is_new] = numbers.emplace(use_of(load), operands.size());
      if (is_new) operands.emplace_back(use_of(load), read);
      Range& range = operands[entry->second].second;
      range = {std::min(range.min, read.min), std::max(range.max, read.max)};
    }
  }

  Extracted extracted;
  std::vector<Tensor>& tensors = extracted.subgraph.tensors;
  for (const auto& [use, range] : operands) {
    const auto [id, gathered] = use;
    const Tensor& source = graph[id];
    // Guarded loads may seem to reach past the ends.
    const bool whole = gathered || DependsOnSizes(source.shape);
    int64_t first = whole ? 0 : std::clamp<int64_t>(range.min, 0, source.elements() - 1);
    const int64_t last = std::clamp<int64_t>(range.max, first, source.elements() - 1);
    const int64_t aligned = kOperandAlignment / ByteSize(source.type);
    if (last - first + 1 >= aligned) first -= first % aligned;
    const Index elements = whole ? ElementCount(source.shape) : last - first + 1;
    extracted.operands.push_back({id, first});
    tensors.push_back({.kind = source.is_stage() ? TensorKind::kInput : source.kind,
                       .type = source.type,
                       .shape = gathered ? source.shape : Shape{elements}});
  }
  for (const TensorId id : group) {
    Tensor stage = graph[id];
    stage.name.clear();
    stage.nodes.clear();
    stage.block = 0;
    stage.RewriteLoads([&](const Expr& load) {
      ExprNode node = *load;
      if (const size_t number = stage_number(node.tensor); number < group.size()) {
        node.tensor = static_cast<TensorId>(operands.size() + number);
        return Expr(std::move(node));
      }
      node.tensor = numbers.at(use_of(load));
      if (node.operands.empty()) {
        node.indices = {AddressOf(load, graph.tensors) -
                        extracted.operands[node.tensor].first_element};
      }
      return Expr(std::move(node));
    });
    if (group.size() == 1 && stage.kind == TensorKind::kMap) SplitLongRuns(stage, tensors);
    // The other stages' axes are what their readers' tiles are measured in.
    if (stage.is_regular()) AxisEditor(stage, tensors).MergeNeighbours(id != group.back());
    tensors.push_back(std::move(stage));
  }
  extracted.subgraph.sizes = SizesIn(tensors);
  // Other subgraphs keep the graph's ids, by which caches and schedules files know them.
  if (std::ranges::any_of(extracted.subgraph.sizes, [&](const SizeUse& size) {
        return IsOpen(size.range) || graph.sizes[size.id].block > 0;
      })) {
    RenumberSizes(extracted);
  }
  return extracted;
}

}  // namespace hone
