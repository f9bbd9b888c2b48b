#include "compiler/verify/exact_arithmetic.h"

#include "compiler/ir/op_info.h"

namespace hone {
namespace {

constexpr DType kNarrow = DType::kFloat32;
constexpr DType kWide = DType::kFloat64;

Expr RoundedOnce(const Expr& expr) {
  if (!InfoOf(expr->op).is_arithmetic() || expr->op == Op::kSelect || expr.type() != kNarrow)
    return expr;
  std::vector<Expr> operands = expr->operands;
  for (Expr& operand : operands) operand = Cast(operand, kWide);
  return Cast(Apply(expr->op, std::move(operands)), kNarrow);
}

}  // namespace

Graph WithExactArithmetic(Graph graph) {
  for (Tensor& stage : graph.tensors) {
    if (stage.kind == TensorKind::kReduce && stage.term.type() == kNarrow) {
      // The product of two float32 values is exact in float64.
      stage.term = stage.is_contraction()
                       ? Cast(stage.term->operands[0], kWide) * Cast(stage.term->operands[1], kWide)
                       : Cast(stage.term, kWide);
      stage.value = ReplaceAccumulator(stage.value, Cast(Accumulator(kWide), kNarrow));
    }
    stage.Transform([](const Expr& root) { return Rewrite(root, RoundedOnce); });
  }
  return graph;
}

std::optional<Graph> WithNudgedQuantization(Graph graph, double factor) {
  bool quantizes = false;
  const auto nudged = [&](const Expr& expr) {
    if (expr->op != Op::kQuantize) return expr;
    quantizes = true;
    return Quantized(expr->operands[0] * Constant(kNarrow, factor), expr->operands[1]);
  };
  for (Tensor& stage : graph.tensors) {
    stage.Transform([&](const Expr& root) { return Rewrite(root, nudged); });
  }
  return quantizes ? std::optional(std::move(graph)) : std::nullopt;
}

}  // namespace hone
