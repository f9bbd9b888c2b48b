#include "compiler/passes/siblings.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "base/hash.h"
#include "compiler/ir/contraction.h"
#include "compiler/passes/axes.h"
#include "compiler/passes/partition.h"
#include "compiler/passes/simplify.h"

namespace hone {
namespace {

// A vector then never holds columns of two siblings, on any target.
constexpr int64_t kColumnMultiple = 16;
constexpr size_t kMaxSiblings = 4;

// A product whose columns are its last axis, and whose epilogue reads only constants and scales.
struct Sibling {
  TensorId id;
  Tensor product;
  Indices subscripts;  // in `product`, by the axes of the graph's tensor
  Expr activation;
  Expr weight;

  int64_t columns() const { return product.shape.back().value(); }
};

std::optional<Sibling> AsSibling(const Graph& graph, TensorId id) {
  if (!graph[id].is_contraction() || graph[id].rank() == 0) return std::nullopt;
  const auto is_constant = [&](const Expr& load) {
    const Tensor& source = graph[load->tensor];
    // The scale of an activation is found before the activation is.
    return source.kind == TensorKind::kConstant ||
           (source.is_parameter && load->tensor < graph[id].Loads().front()->tensor);
  };
  Sibling sibling{id, graph[id]};
  AxisEditor editor(sibling.product, graph.tensors);
  editor.MergeNeighbours(false);
  sibling.subscripts = editor.subscripts();
  const std::optional<Contraction> product = ContractionOf(sibling.product, graph.tensors);
  if (!product || product->weight != 1 || !Has(product->columns, sibling.product.rank() - 1) ||
      !std::ranges::all_of(LoadsIn(sibling.product.value), is_constant) ||
      !sibling.product.shape.back().is_constant() || sibling.columns() % kColumnMultiple != 0) {
    return std::nullopt;
  }
  sibling.activation = product->left().value;
  sibling.weight = product->right().value;
  return sibling;
}

// Equal for weights that are decoded alike.
uint64_t DecodingOf(const Expr& weight) {
  uint64_t hash = MixHash(static_cast<int>(weight->op), static_cast<int>(weight.type()));
  if (BitWidth(weight.type()) >= 32 && StorageBits(weight, AxesIn(weight)) >= 32) return 0;
  for (const Expr& operand : weight->operands) hash = MixHash(hash, DecodingOf(operand));
  return hash;
}

// Chooses between what two weights load, so that they are still stored narrow and decoded once.
Expr EitherWeight(const Index& condition, const Expr& mine, const Expr& later) {
  if (mine == later) return mine;
  const bool is_decoded = mine->op == later->op && mine->indices.empty() &&
                          !mine->operands.empty() &&
                          mine->operands.back().type() == later->operands.back().type();
  if (!is_decoded) return Guard({condition}, mine, later);
  ExprNode node = *mine;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    node.operands[i] = EitherWeight(condition, mine->operands[i], later->operands[i]);
  }
  return Rebuild(std::move(node));
}

Tensor SideBySide(const std::vector<Sibling>& siblings) {
  Tensor wide = siblings.front().product;
  int64_t end = 0;
  wide.nodes.clear();
  for (const Sibling& sibling : siblings) {
    end += sibling.columns();
    wide.nodes.insert(wide.nodes.end(), sibling.product.nodes.begin(), sibling.product.nodes.end());
  }
  wide.shape.back() = end;
  const Index column = AxesOf(wide.shape).back();
  Expr weight;
  Expr value;
  for (auto sibling = siblings.rbegin(); sibling != siblings.rend(); ++sibling) {
    Indices own = AxesOf(wide.IterationShape());
    own[wide.rank() - 1] = column - (end - sibling->columns());
    const Expr own_weight = Substitute(sibling->weight, own);
    const Expr own_value = Substitute(sibling->product.value, own);
    weight = weight ? EitherWeight(end - 1 - column, own_weight, weight) : own_weight;
    value = value ? Guard({end - 1 - column}, own_value, value) : own_value;
    end -= sibling->columns();
  }
  wide.term = siblings.front().activation * weight;
  wide.value = value;
  return wide;
}

}  // namespace

void FuseSiblings(Graph& graph) {
  // A product that feeds a sliding window is better left free to be computed in its tiles.
  std::vector<bool> feeds_window(graph.size());
  std::map<std::tuple<uint64_t, std::string, DType, BlockId>, std::vector<Sibling>> families;
  for (TensorId id = graph.size() - 1; id >= 0; --id) {
    const Tensor& stage = graph[id];
    if (IsStencil(graph, stage) || (feeds_window[id] && stage.is_view())) {
      for (const Expr& load : stage.Loads()) feeds_window[load->tensor] = true;
    }
    std::optional<Sibling> sibling = AsSibling(graph, id);
    if (!sibling || feeds_window[id]) continue;
    Shape others = sibling->product.IterationShape();
    others[sibling->product.rank() - 1] = 0;
    std::vector<Sibling>& family =
        families[{MixHash(sibling->activation->hash, DecodingOf(sibling->weight)), ToString(others),
                  stage.type, graph.blocks[stage.block].body}];
    if (family.size() < kMaxSiblings) family.insert(family.begin(), *std::move(sibling));
  }
  std::map<TensorId, const std::vector<Sibling>*> by_first;
  for (const auto& [key, family] : families) {
    if (family.size() > 1) by_first[family.front().id] = &family;
  }

  // A wide product takes the place of its first sibling, and reads the weights of the later ones,
  // so all inputs and constants move to the front.
  std::vector<TensorId> order;
  for (TensorId id = 0; id < graph.size(); ++id) {
    if (!graph[id].is_stage()) order.push_back(id);
  }
  for (TensorId id = 0, count = graph.size(); id < count; ++id) {
    if (!graph[id].is_stage()) continue;
    if (const auto found = by_first.find(id); found != by_first.end()) {
      const TensorId wide = graph.Add(SideBySide(*found->second));
      order.push_back(wide);
      int64_t start = 0;
      for (const Sibling& sibling : *found->second) {
        Indices subscripts = sibling.subscripts;
        subscripts.back() = subscripts.back() + start;
        graph[sibling.id] = MapTensor(graph[sibling.id].shape, graph.At(wide, subscripts));
        graph[sibling.id].name = sibling.product.name;
        graph[sibling.id].block = sibling.product.block;
        start += sibling.columns();
      }
    }
    order.push_back(id);
  }
  KeepInOrder(graph, order);
}

}  // namespace hone
