#include "compiler/ir/tensor.h"

namespace hone {

Shape Tensor::IterationShape() const {
  Shape extents = shape;
  extents.insert(extents.end(), inner_shape.begin(), inner_shape.end());
  return extents;
}

void Tensor::ForEachNode(const std::function<void(const Expr&)>& visit) const {
  for (const Expr* root : {&term, &position, &value}) hone::ForEachNode(*root, visit);
}

std::vector<Expr> Tensor::Loads() const {
  std::vector<Expr> loads;
  for (const Expr* expr : {&term, &position, &value}) {
    for (Expr& load : LoadsIn(*expr)) loads.push_back(std::move(load));
  }
  return loads;
}

bool Tensor::DependsOnSizes() const {
  return hone::DependsOnSizes(IterationShape()) || hone::DependsOnSizes(value) ||
         hone::DependsOnSizes(term) || hone::DependsOnSizes(position);
}

void Tensor::BindSizes(std::span<const int64_t> values) {
  for (Shape* extents : {&shape, &inner_shape}) {
    for (Index& extent : *extents) extent = Max(extent.BindSizes(values), 0);
  }
  Transform([&](const Expr& root) { return hone::BindSizes(root, values); });
}

void Tensor::Transform(const std::function<Expr(const Expr&)>& transform) {
  for (Expr* expr : {&term, &position, &value}) {
    if (*expr) *expr = transform(*expr);
  }
}

void Tensor::RewriteLoads(const std::function<Expr(const Expr&)>& rewrite) {
  Transform([&](const Expr& root) {
    return Rewrite(root,
                   [&](const Expr& expr) { return expr->op == Op::kLoad ? rewrite(expr) : expr; });
  });
}

bool Tensor::is_view() const {
  if (kind != TensorKind::kMap) return false;
  bool moves_only = true;
  hone::ForEachNode(value, [&](const Expr& expr) {
    const bool plain_load = expr->op == Op::kLoad && expr->operands.empty();
    moves_only = moves_only && (plain_load || expr->op == Op::kGuard || expr->op == Op::kConstant);
  });
  return moves_only;
}

bool Tensor::is_contraction() const {
  if (kind != TensorKind::kReduce || reducer != Reducer::kSum || term->op != Op::kMul) return false;
  const auto uses_inner_axis = [&](const Expr& operand) {
    for (int axis = rank(); axis < rank() + inner_shape.size(); ++axis) {
      if (UsesVariable(operand, axis)) return true;
    }
    return false;
  };
  return term->operands[0] != term->operands[1] && uses_inner_axis(term->operands[0]) &&
         uses_inner_axis(term->operands[1]);
}

Tensor MapTensor(Shape shape, Expr value) {
  const DType type = value.type();
  return {
      .kind = TensorKind::kMap, .type = type, .shape = std::move(shape), .value = std::move(value)};
}

std::vector<std::vector<TensorId>> ReadersOf(const std::vector<Tensor>& tensors) {
  std::vector<std::vector<TensorId>> readers(tensors.size());
  for (TensorId id = 0; id < tensors.size(); ++id) {
    for (const Expr& load : tensors[id].Loads()) {
      std::vector<TensorId>& list = readers[load->tensor];
      if (list.empty() || list.back() != id) list.push_back(id);
    }
  }
  return readers;
}

void RenumberLoads(Tensor& tensor, const std::function<TensorId(TensorId)>& new_id) {
  tensor.RewriteLoads([&](const Expr& load) {
    ExprNode node = *load;
    node.tensor = new_id(node.tensor);
    return Expr(std::move(node));
  });
}

void InlineInto(Tensor& reader, TensorId id, const Tensor& source) {
  reader.RewriteLoads([&](const Expr& load) {
    if (load->tensor != id) return load;
    HONE_CHECK(load->operands.empty());
    return Substitute(source.value, load->indices);
  });
}

Scalar IdentityOf(Reducer reducer, DType type) {
  if (reducer == Reducer::kMin) return Scalar::Highest(type);
  if (reducer == Reducer::kMax) return Scalar::Lowest(type);
  return Scalar::FromInteger(type, reducer == Reducer::kProduct ? 1 : 0);
}

Op OpOf(Reducer reducer) {
  constexpr Op kOps[] = {Op::kAdd, Op::kMul, Op::kMin, Op::kMax};
  HONE_CHECK(reducer != Reducer::kReplace);
  return kOps[static_cast<int>(reducer)];
}

}  // namespace hone
