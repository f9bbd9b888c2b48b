// The body of each kind of launch.
#pragma once

#include "compiler/gpu/lower/block.h"

namespace hone::gpu {

void LowerThreads(Block& block);
void LowerRows(Block& block, const StageGraph& graph);
void LowerProduct(Block& block);
void LowerAttention(Block& block, const StageGraph& graph);

void LowerScan(Block& block);
// Its value loads the keys.
void LowerSort(Block& block);
// Into a result that holds the values which it starts from.
void LowerScatter(Block& block);

}  // namespace hone::gpu
