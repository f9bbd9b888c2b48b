#pragma once

#include "compiler/loops/lower_expr.h"

namespace hone {

// Emits the scalar loops of a scan, a sort or a scatter. A sort keeps one row of int64 keys in the
// buffer `keys`.
void LowerSequentialStage(const Tensor& stage, TensorId id, int keys,
                          const std::vector<Storage>& storage, LoopBuilder& builder);

}  // namespace hone
