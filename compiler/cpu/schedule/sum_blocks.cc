#include "compiler/cpu/schedule/sum_blocks.h"

#include <algorithm>

#include "base/integers.h"

namespace hone {

std::vector<std::vector<int64_t>> SumBlocks(const Tensor& stage, const StageFacts& facts,
                                            const StageSchedule& schedule) {
  std::vector<std::vector<int64_t>> blocks(facts.axis_count());
  if (!stage.term || stage.reducer != Reducer::kSum || !IsFloat(stage.term.type())) return blocks;
  const int64_t most = facts.contraction ? kMaxTermsOfProduct : kMaxTermsOfSum;
  const std::vector<int64_t> widths = facts.Widths(schedule);
  int64_t terms = 1;  // that one pass adds to a sum
  for (int axis = facts.rank; axis < facts.axis_count(); ++axis) {
    if (axis != schedule.vector_axis) terms *= widths[axis];
  }
  for (int axis = facts.axis_count() - 1; axis >= facts.rank; --axis) {
    const bool is_cut = axis == facts.rank && schedule.reduction_block > 0;
    int64_t passes =
        CeilDiv(is_cut ? schedule.reduction_block : facts.shape[axis].range().max, widths[axis]);
    int64_t length = 1;
    while (passes > 1 && passes * terms > most) {
      const int64_t count = CeilDiv(passes, std::max<int64_t>(most / terms, 1));
      length *= CeilDiv(passes, count);
      blocks[axis].push_back(length);
      passes = count;
      terms = 1;
    }
    terms *= std::max<int64_t>(passes, 1);
  }
  return blocks;
}

}  // namespace hone
