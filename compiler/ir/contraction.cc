#include "compiler/ir/contraction.h"

#include <algorithm>

namespace hone {

AxisSet AxesIn(const Index& index) {
  AxisSet axes = 0;
  for (const Index::Term& term : index.terms()) axes |= term.atom->variables;
  return axes;
}

AxisSet AxesIn(const Expr& root) {
  AxisSet axes = 0;
  ForEachNode(root, [&](const Expr& expr) {
    for (const Index& index : expr->indices) axes |= AxesIn(index);
  });
  return axes;
}

bool IsNibble(const Expr& value) {
  if (!IsByte(value.type())) return false;
  if (value->op == Op::kCast) return IsNibble(value->operands[0]);
  return value->op == Op::kAnd && value->operands[1] == Constant(value.type(), 15);
}

int StorageBits(const Expr& root, AxisSet axes) {
  int least = 0;
  for (const Expr& load : LoadsIn(root)) {
    if (load.type() == DType::kBool || (AxesIn(load) & axes) != axes) continue;
    least = least == 0 ? BitWidth(load.type()) : std::min(least, BitWidth(load.type()));
  }
  return least;
}

std::optional<Contraction> ContractionOf(const Tensor& stage,
                                         const std::function<bool(TensorId)>& is_constant) {
  if (!stage.is_contraction()) return std::nullopt;
  Contraction product{.accumulator = stage.term.type()};
  for (const int side : {0, 1}) {
    Contraction::Operand& operand = product.operands[side];
    operand.value = operand.stored = stage.term->operands[side];
    if (operand.value->op == Op::kCast) {
      const Expr& narrow = operand.value->operands[0];
      if (IsFloat(product.accumulator) ? IsHalf(narrow.type()) : IsByte(narrow.type())) {
        operand.stored = narrow;
      }
    }
    operand.axes = AxesIn(operand.value);
    operand.bits = StorageBits(operand.value, operand.axes);
    const std::vector<Expr> loads = LoadsIn(operand.value);
    if (!std::ranges::all_of(loads, is_constant, &ExprNode::tensor)) continue;
    operand.is_constant = !loads.empty() && !DependsOnSizes(operand.value);
    // If neither reads an activation: the one that can be packed at compile time, or the first.
    if (!product.weight || (operand.is_constant && !product.has_constant_weight())) {
      product.weight = side;
    }
  }
  const AxisSet outputs = AxisBit(stage.rank()) - 1;
  const AxisSet left = product.left().axes;
  const AxisSet right = product.right().axes;
  product.batch = outputs & left & right;
  product.rows = outputs & left & ~right;
  product.columns = outputs & ~left;
  product.depth = ~outputs & (left | right);
  return product;
}

std::optional<Contraction> ContractionOf(const Tensor& stage, const std::vector<Tensor>& tensors) {
  return ContractionOf(stage,
                       [&](TensorId id) { return tensors[id].kind == TensorKind::kConstant; });
}

bool IsLargeProduct(const Tensor& stage, const Contraction& product) {
  constexpr int64_t kLeastRows = 32;
  constexpr int64_t kLeastSide = 128;
  const int last = stage.rank() - 1;
  if (!product.has_constant_weight() || product.accumulator != DType::kFloat32 ||
      product.right().bits != 32 || DependsOnSizes(stage.inner_shape) ||
      !Has(product.columns & product.right().axes, last) || !stage.shape[last].is_constant()) {
    return false;
  }
  Shape rows;
  for (int axis = 0; axis < last; ++axis) {
    if (Has(product.rows, axis)) rows.push_back(stage.shape[axis]);
  }
  const int depth = last + static_cast<int>(stage.inner_shape.size());
  return MostElements(rows) >= kLeastRows && stage.shape[last].value() >= kLeastSide &&
         Has(product.left().axes & product.right().axes, depth) &&
         stage.inner_shape.back() % 2 == 0 && stage.inner_shape.back().value() >= kLeastSide / 2 &&
         MostElements(stage.inner_shape) >= kLeastSide;
}

void RoundActivationsLikeWeights(Tensor& stage, const std::optional<Contraction>& product) {
  if (!product || !product->has_constant_weight()) return;
  const DType half = product->right().stored.type();
  // A depthwise product has no use for them.
  if (!IsHalf(half) || product->left().stored.type() == half || product->columns == 0) return;
  std::vector<Expr> operands = stage.term->operands;
  Expr& activation = operands[1 - product->right_side()];
  activation = Cast(Cast(activation, half), activation.type());
  stage.term = operands[0] * operands[1];
}

}  // namespace hone
