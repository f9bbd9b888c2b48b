#pragma once

#include <string_view>

#include "compiler/ir/expr.h"

namespace hone::onnx {

// A function of one float, with up to two parameters.
struct Activation {
  std::string_view name;
  int parameters;
  double alpha;  // the defaults
  double beta;
  Expr (*apply)(const Expr& x, const Expr& alpha, const Expr& beta);

  Expr operator()(const Expr& x) const {
    return apply(x, Constant(x.type(), alpha), Constant(x.type(), beta));
  }
};

// Refuses an unknown name. Letter case does not matter.
Activation ActivationNamed(std::string_view name);

}  // namespace hone::onnx
