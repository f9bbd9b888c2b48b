#include "compiler/quantize/block_products.h"

#include <algorithm>

namespace hone {
namespace {

using enum DType;

std::optional<BlockWeights> AsBlockWeights(const Expr& weight, int last_axis) {
  if (weight->op != Op::kMul || weight->operands[0]->op != Op::kCast) return std::nullopt;
  const Expr& centered = weight->operands[0]->operands[0];
  if (centered->op != Op::kSub || centered->operands[0]->op != Op::kCast) return std::nullopt;
  BlockWeights weights{centered->operands[0]->operands[0], centered->operands[1],
                       weight->operands[1]};
  const bool fits = IsNibble(weights.code) && centered.type() == kInt32 &&
                    !UsesVariable(weights.zero_point, last_axis) &&
                    !UsesVariable(weights.scale, last_axis);
  return fits ? std::optional(weights) : std::nullopt;
}

// In the order that the sums of blocks read it, and as narrow as it was.
Expr Rearranged(GraphEditor& editor, const Shape& space, const Expr& value) {
  const bool widens = value->op == Op::kCast && ByteSize(value->operands[0].type()) < 4;
  return Cast(editor.Tabulate(space, widens ? value->operands[0] : value), value.type());
}

}  // namespace

Tensor WithIntegerBlocks(GraphEditor& editor, Tensor stage, const Expr& activation,
                         const BlockWeights& weights) {
  // The blocks go before the last axis, which stays the one that fills vectors.
  const int blocks = stage.rank() - 1;
  Shape space = stage.IterationShape();
  std::swap(space[blocks], space[blocks + 1]);
  Indices swapped = AxesOf(space);
  std::swap(swapped[blocks], swapped[blocks + 1]);
  const auto moved = [&](const Expr& expr) { return Substitute(expr, swapped); };
  const AxisSet terms = AxisBit(blocks + 2);

  const Expr x = moved(activation);
  const Expr zero = Constant(kFloat32, 0);
  const Expr step = editor.Reduce(space, terms, Reducer::kMax, Apply(Op::kAbs, {x}),
                                  [](const Expr& peak) { return peak / Constant(kFloat32, 127); });
  const Expr quotient = Select(Apply(Op::kEqual, {step, zero}), zero, x / step);
  const Expr bytes = editor.Tabulate(space, Flipped(Quantized(quotient, Constant(kUint8, 128))));
  const Expr a = Cast(bytes, kInt32);
  const Expr total = editor.Reduce(space, terms, Reducer::kSum, a);
  const Expr zero_point = Rearranged(editor, space, moved(weights.zero_point));
  const Expr scale = Rearranged(editor, space, moved(weights.scale));
  const Expr partial = editor.Reduce(
      space, terms, Reducer::kSum, a * Cast(moved(weights.code), kInt32),
      [&](const Expr& sum) { return Cast(sum - zero_point * total, kFloat32) * step * scale; });

  stage.inner_shape.pop_back();
  Indices back = AxesOf(stage.IterationShape());
  std::swap(back[blocks], back[blocks + 1]);
  stage.term = Substitute(partial, back);
  return stage;
}

void QuantizeBlocksWhereAllowed(Graph& graph) {
  GraphEditor editor(graph);
  for (TensorId id = 0, count = graph.size(); id < count; ++id) {
    const Tensor& stage = graph[id];
    const std::optional<Contraction> product = editor.ContractionOf(id);
    if (!product || !product->has_constant_weight() || stage.inner_shape.size() != 2 ||
        !Has(product->columns, stage.rank() - 1)) {
      continue;
    }
    // Siblings that were fused must all allow it.
    const auto forbids = [&](int node) {
      return graph.nodes[node].op_type == "MatMulNBits" && !graph.nodes[node].allows_int8;
    };
    if (stage.nodes.empty() || !graph.nodes[stage.nodes.front()].allows_int8 ||
        std::ranges::any_of(stage.nodes, forbids)) {
      continue;
    }
    if (const auto weights = AsBlockWeights(product->right().value, stage.rank() + 1)) {
      editor.PlaceBefore(id);
      Tensor in_blocks = WithIntegerBlocks(editor, stage, product->left().value, *weights);
      graph[id] = std::move(in_blocks);
    }
  }
  std::move(editor).Finish();
}

}  // namespace hone
