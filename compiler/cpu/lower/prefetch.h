#pragma once

#include <optional>
#include <vector>

#include "compiler/cpu/schedule/regions.h"
#include "compiler/loops/lower_expr.h"

namespace hone {

// The next panel of weights, block of a cache or rows of an activation are fetched bit by bit over
// all the passes that use these ones.
class Prefetch {
 public:
  // One for each tensor that is fetched. The region has the inner axes too.
  static std::vector<Prefetch> Plan(const Nest& nest, TensorId id, const StageSchedule& schedule,
                                    const Region& region, const std::vector<Storage>& storage,
                                    LoopBuilder& builder);

  // For the pass of the innermost loop that is at these register tiles, by axis.
  void Emit(Element element, const Region& region, const Indices& cells,
            const std::vector<Storage>& storage, LoopBuilder& builder) const;

 private:
  // A pass reads one head's part of each key, but memory is fastest when it is read in order.
  static Prefetch PlanForCache(const Nest& nest, TensorId id, const StageSchedule& schedule,
                               const Region& region);
  static std::optional<Prefetch> PlanForWeights(const Nest& nest, TensorId id,
                                                const StageSchedule& schedule, const Region& region,
                                                LoopBuilder& builder);
  static Prefetch PlanForRows(const StageFacts& facts, const StageSchedule& schedule, Expr load,
                              int64_t row_length);

  Expr load_;
  int block_axis_ = -1;  // along which panels or blocks follow each other, if it is not the region
  std::vector<int64_t> widths_;
  std::vector<int> passing_axes_;
  int64_t panel_ = 0;  // in elements, to the panel that is fetched
  Index stride_;       // in elements, from one pass to the next
  int64_t share_ = 0;  // that a pass fetches: the stride at the subgraph's point
};

}  // namespace hone
