#pragma once

#include <functional>

#include "compiler/cpu/schedule/regions.h"
#include "compiler/loops/lower_expr.h"

namespace hone {

// One pass of a streaming step's loop over its keys.
struct KeyBlock {
  Index number;
  Index count = 1;
  Span keys;
};

// Emits that loop for one tile of the product. It ends where the masks hide all further keys.
void ForEachKeyBlock(const Nest& nest, const StageSchedules& schedules, const Region& tile,
                     const std::vector<Storage>& storage, LoopBuilder& builder,
                     const std::function<void(const KeyBlock&)>& body);

}  // namespace hone
