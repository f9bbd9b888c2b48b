#pragma once

#include <string_view>

#include "compiler/onnx/node.h"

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
// The same with the parameters that the node has in attributes, whose names start with `prefix`.
Activation ReadActivation(const Node& node, std::string_view name, std::string_view prefix);

Expr ExactGelu(const Expr& x);
Expr TanhGelu(const Expr& x);

}  // namespace hone::onnx
