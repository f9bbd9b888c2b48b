#pragma once

#include <functional>
#include <span>

#include "compiler/cpu/schedule/nest.h"
#include "compiler/loops/lower_expr.h"

namespace hone {

// The terms of one pass along a product's last inner axis, for a register tile.
struct DotPass {
  std::span<const Element> elements;  // at the first term, one for each accumulator
  std::span<const int> accumulators;
  int64_t terms;
  std::function<ValueId(const Expr&, const Element&)> lower;
};

// Adds them with the schedule's wide dot instruction.
void AddWideDots(const Nest& nest, TensorId id, const StageSchedule& schedule, const DotPass& pass,
                 LoopBuilder& builder);

}  // namespace hone
