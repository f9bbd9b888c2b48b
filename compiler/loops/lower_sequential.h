#pragma once

#include "compiler/loops/lower_expr.h"

namespace hone {

// How far a step of the variable moves a scatter's position, if that is a constant.
std::optional<int64_t> StrideOf(const Expr& position, int variable);

// How many 8-byte elements of scratch the stage needs.
Index SequentialScratch(const Tensor& stage, int lanes);

// Emits the loops of a scan, a sort or a scatter, with vectors where the order of the elements
// does not matter. `scratch` is a buffer of the size above.
void LowerSequentialStage(const Tensor& stage, TensorId id, int scratch, int lanes,
                          const std::vector<Storage>& storage, LoopBuilder& builder);

}  // namespace hone
