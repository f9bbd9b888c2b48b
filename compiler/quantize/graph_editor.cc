#include "compiler/quantize/graph_editor.h"

#include <algorithm>

#include "base/hash.h"
#include "compiler/passes/simplify.h"

namespace hone {
namespace {

uint64_t HashOf(const Tensor& stage) {
  uint64_t hash = MixHash(stage.value->hash, stage.term ? stage.term->hash : 0);
  for (const Index& extent : stage.IterationShape()) hash = MixHash(hash, extent.hash());
  return MixHash(MixHash(MixHash(hash, stage.rank()), stage.block),
                 static_cast<int>(stage.reducer));
}

bool WillBeFolded(const Tensor& tensor, const std::vector<bool>& is_constant) {
  if (!tensor.is_stage()) return tensor.kind == TensorKind::kConstant;
  return !tensor.DependsOnSizes() && std::ranges::all_of(tensor.Loads(), [&](const Expr& load) {
    return is_constant[load->tensor];
  });
}

}  // namespace

GraphEditor::GraphEditor(Graph& graph)
    : graph_(graph), original_count_(graph.size()), before_(graph.size()) {
  for (const Tensor& tensor : graph.tensors) {
    is_constant_.push_back(WillBeFolded(tensor, is_constant_));
  }
}

bool GraphEditor::IsConstant(const Expr& expr) const {
  bool reads_sum = false;
  ForEachNode(expr, [&](const Expr& node) { reads_sum |= node->op == Op::kAccumulator; });
  return !reads_sum && !DependsOnSizes(expr) &&
         std::ranges::all_of(LoadsIn(expr),
                             [&](const Expr& load) { return IsConstant(load->tensor); });
}

std::optional<Contraction> GraphEditor::ContractionOf(TensorId id) const {
  if (IsConstant(id)) return std::nullopt;
  return hone::ContractionOf(graph_[id], [&](TensorId source) { return IsConstant(source); });
}

TensorId GraphEditor::Add(Tensor tensor) {
  const Tensor& reader = graph_[reader_];
  tensor.name = reader.name;
  if (tensor.is_stage()) {
    tensor.block = reader.block;
    if (!reader.nodes.empty()) tensor.nodes = {reader.nodes.front()};
    const auto [known, is_new] = added_.try_emplace(HashOf(tensor), graph_.size(), reader_);
    if (!is_new && known->second.second <= reader_) return known->second.first;
  }
  is_constant_.push_back(WillBeFolded(tensor, is_constant_));
  before_[reader_].push_back(graph_.size());
  return graph_.Add(std::move(tensor));
}

Expr GraphEditor::TabulateParameter(const Shape& space, const Expr& value) {
  Expr load = Tabulate(space, value);
  if (load->op == Op::kLoad) MarkAsParameter(load->tensor);
  return load;
}

Expr GraphEditor::Tabulate(const Shape& space, const Expr& value) {
  if (value->op == Op::kConstant) return value;
  return Reduce(space, 0, Reducer::kSum, Constant(value.type(), 0),
                [&](const Expr&) { return value; });
}

Expr GraphEditor::Reduce(const Shape& space, AxisSet reduced, Reducer reducer, const Expr& term,
                         const std::function<Expr(const Expr&)>& finish) {
  const Expr value = finish(reduced == 0 ? term : Accumulator(term.type()));
  const AxisSet kept = (AxesIn(term) | AxesIn(value)) & ~reduced;
  const Indices axes = AxesOf(space);
  Tensor stage{.kind = reduced == 0 ? TensorKind::kMap : TensorKind::kReduce,
               .type = value.type(),
               .reducer = reducer};
  Indices renamed(space.size());
  Indices subscripts;
  for (int next = 0; const AxisSet part : {kept, reduced}) {
    for (int axis = 0; axis < space.size(); ++axis) {
      if (!Has(part, axis)) continue;
      renamed[axis] = Index::Axis(next++, space[axis]);
      (Has(kept, axis) ? stage.shape : stage.inner_shape).push_back(space[axis]);
      if (Has(kept, axis)) subscripts.push_back(axes[axis]);
    }
  }
  stage.value = Substitute(value, renamed);
  if (reduced != 0) stage.term = Substitute(term, renamed);
  return Load(Add(std::move(stage)), value.type(), std::move(subscripts));
}

Expr GraphEditor::Parameter(Scalar value) {
  Bytes data = Bytes::Allocate(ByteSize(value.type()));
  value.Write(data.mutable_data(), 0);
  return Load(Add({.kind = TensorKind::kConstant,
                   .type = value.type(),
                   .data = data,
                   .is_parameter = true}),
              value.type(), {});
}

void GraphEditor::Finish() && {
  std::vector<TensorId> order;
  for (TensorId id = 0; id < original_count_; ++id) {
    order.insert(order.end(), before_[id].begin(), before_[id].end());
    order.push_back(id);
  }
  KeepInOrder(graph_, order);
  RemoveDeadTensors(graph_);
}

AxisSet InnerAxesOf(const Tensor& stage) {
  return AxisBit(static_cast<int>(stage.IterationShape().size())) - AxisBit(stage.rank());
}

}  // namespace hone
