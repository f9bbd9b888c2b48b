#pragma once

#include "compiler/kernel/program.h"

namespace hone {

// Rewrites the contraction of `activation` with the constant `weight` to take the first two of
// every `period` terms in one multiplication:
//
//   a1 w1 + a2 w2 = (a1 + w2) (a2 + w1) - a1 a2 - w1 w2
//
// The last two products are summed once for a row and once for a column. That moves work from the
// multipliers to the adders, which some CPUs have besides. False, with nothing changed, if the
// product is too small to pay for the stages that this adds.
bool PairProducts(Program& program, TensorId id, const Expr& activation, const Expr& weight,
                  int period);

}  // namespace hone
