#include "compiler/rewrite/stage_graph.h"

#include <algorithm>
#include <functional>

namespace hone {
namespace {

constexpr int64_t kMaxInlinedSize = 1024;  // bounds the time that compiling can take
constexpr int64_t kCacheOverResult = 32;
constexpr int64_t kLeastResults = 256;

// Nodes plus the divisions in their indices. Inlining multiplies two such sizes.
int64_t SizeOf(const Expr& root) {
  int64_t size = 0;
  ForEachNode(root, [&](const Expr& expr) {
    ++size;
    for (const Index& index : expr->indices) {
      index.ForEachAtom([&](const Atom& atom) { size += atom.is_irregular() ? 1 : 0; });
    }
  });
  return size;
}

}  // namespace

StageGraph::StageGraph(const Subgraph& subgraph)
    : tensors(subgraph.tensors),
      notes(tensors.size()),
      operand_count(subgraph.operand_count()),
      headroom(subgraph.headroom),
      may_flush_subnormals(subgraph.MayFlushSubnormals()),
      point(subgraph.Point()) {
  for (TensorId id = operand_count; id < tensors.size(); ++id) {
    order.push_back(id);
    // Only learned weights may be mixed, but a subgraph says so only if it has a 3 x 3 window.
    const Shape& inner = tensors[id].inner_shape;
    notes[id].has_finite_weights = !subgraph.strictness.forbids_mixing && inner.size() > 2 &&
                                   std::ranges::count(inner, Index(3)) >= 2 &&
                                   tensors[id].is_contraction();
  }
  // Attention that reads far more than it gives has few queries, and their keys from long ago.
  const auto is_attention = [&](TensorId id) {
    const std::optional<Contraction> product = ContractionOf(id);
    return product && !product->weight;
  };
  if (std::ranges::none_of(order, is_attention)) return;
  const int64_t results = AtPoint(ElementCount(tensors.back().shape));
  for (TensorId id = 0; id < operand_count; ++id) {
    notes[id].is_cache = tensors[id].kind == TensorKind::kInput &&
                         AtPoint(ElementCount(tensors[id].shape)) / kCacheOverResult >=
                             std::max(results, kLeastResults);
  }
}

TensorId StageGraph::Add(Tensor tensor, StageNote note) {
  tensors.push_back(std::move(tensor));
  notes.push_back(std::move(note));
  return static_cast<TensorId>(tensors.size()) - 1;
}

TensorId StageGraph::AddPrepared(Tensor tensor, StageNote note) {
  note.prepared = true;
  return Add(std::move(tensor), std::move(note));
}

TensorId StageGraph::AddBefore(TensorId reader, Tensor tensor, StageNote note) {
  const TensorId id = Add(std::move(tensor), std::move(note));
  order.insert(std::find(order.begin(), order.end(), reader), id);
  return id;
}

bool StageGraph::CanInline(TensorId id) const {
  if (tensors[id].kind != TensorKind::kMap || id == order.back()) return false;
  const int64_t size = SizeOf(tensors[id].value);
  for (const TensorId reader : order) {
    int64_t added = 0;
    for (const Expr& load : tensors[reader].Loads()) {
      if (load->tensor != id) continue;
      if (!load->operands.empty()) return false;
      added += size * SizeOf(load);
    }
    if (added > kMaxInlinedSize) return false;
  }
  return true;
}

void StageGraph::Inline(TensorId id) {
  std::erase(order, id);
  for (TensorId reader = operand_count; reader < tensors.size(); ++reader) {
    if (reader != id && !notes[reader].prepared) InlineInto(tensors[reader], id, tensors[id]);
  }
}

int64_t StageGraph::AtPoint(const Index& extent) const {
  if (extent.is_constant()) return extent.value();
  return std::max<int64_t>(extent.BindSizes(point).value(), 1);
}

bool StageGraph::IsConstant(TensorId id) const {
  return tensors[id].kind == TensorKind::kConstant || notes[id].prepared;
}

std::optional<Contraction> StageGraph::ContractionOf(TensorId id) const {
  return hone::ContractionOf(tensors[id], [&](TensorId source) { return IsConstant(source); });
}

Subgraph StageGraph::Recipe(TensorId id) const {
  Subgraph recipe;
  std::vector<TensorId> new_ids(tensors.size(), -1);
  for (TensorId operand = 0; operand < operand_count; ++operand) {
    new_ids[operand] = operand;
    const Tensor& source = tensors[operand];
    // An operand that depends on sizes is no constant, so the recipe never reads it.
    recipe.tensors.push_back(
        {.type = source.type, .shape = source.DependsOnSizes() ? Shape{1} : source.shape});
  }
  const std::function<TensorId(TensorId)> copy = [&](TensorId source) {
    if (new_ids[source] < 0) {
      Tensor stage = tensors[source];
      RenumberLoads(stage, copy);
      new_ids[source] = static_cast<TensorId>(recipe.tensors.size());
      recipe.tensors.push_back(std::move(stage));
    }
    return new_ids[source];
  };
  copy(id);
  return recipe;
}

}  // namespace hone
