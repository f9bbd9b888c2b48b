#include "compiler/ir/tensor.h"

namespace hone {

Shape Tensor::IterationShape() const {
  Shape extents = shape;
  extents.insert(extents.end(), inner_shape.begin(), inner_shape.end());
  return extents;
}

std::vector<Expr> Tensor::Loads() const {
  std::vector<Expr> loads;
  for (const Expr* expr : {&term, &position, &value}) {
    for (Expr& load : LoadsIn(*expr)) loads.push_back(std::move(load));
  }
  return loads;
}

void Tensor::Transform(const std::function<Expr(const Expr&)>& transform) {
  for (Expr* expr : {&term, &position, &value}) {
    if (*expr) *expr = transform(*expr);
  }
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
