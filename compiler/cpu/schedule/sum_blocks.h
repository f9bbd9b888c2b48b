#pragma once

#include <vector>

#include "compiler/cpu/schedule/stage_facts.h"

namespace hone {

// The most additions in a row to one float, whose error grows with their number. A product's blocks
// are longer, since ending one holds up its multipliers.
inline constexpr int64_t kMaxTermsOfProduct = 384;
inline constexpr int64_t kMaxTermsOfSum = 64;

// By axis, the lengths of the nested blocks that are summed apart, in passes of the axis's loop and
// shortest first. The total of each block is a term of the next larger one.
std::vector<std::vector<int64_t>> SumBlocks(const Tensor& stage, const StageFacts& facts,
                                            const StageSchedule& schedule);

}  // namespace hone
