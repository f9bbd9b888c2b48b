#pragma once

#include <optional>
#include <vector>

#include "compiler/cpu/schedule/regions.h"
#include "compiler/loops/lower_expr.h"

namespace hone {

// The next panel of weights is fetched bit by bit, over all the passes that use this one.
class WeightPrefetch {
 public:
  // Nothing if the stage has no packed weights. The region has the inner axes too.
  static std::optional<WeightPrefetch> Plan(const Nest& nest, TensorId id,
                                            const StageSchedule& schedule, const Region& region,
                                            LoopBuilder& builder);

  // For the pass of the innermost loop that is at these register tiles, by axis.
  void Emit(Element element, const Region& region, const Indices& cells,
            const std::vector<Storage>& storage, LoopBuilder& builder) const;

 private:
  Expr weights_;
  int rank_ = 0;
  int vector_axis_ = 0;
  std::vector<int64_t> widths_;
  std::vector<int> passing_axes_;
  int64_t panel_ = 0;  // in elements
  Index stride_;       // in elements, from one pass to the next
  int64_t share_ = 0;  // that a pass fetches: the stride at the subgraph's point
};

}  // namespace hone
