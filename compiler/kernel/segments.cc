#include "compiler/kernel/segments.h"

#include <algorithm>
#include <set>

#include "base/integers.h"

namespace hone {
namespace {

// Past these, the remaining guards are tested at run time.
constexpr int64_t kMaxCopiesOfBody = 100;
constexpr int64_t kMaxPeeledTiles = 3;

// Adds the register tiles at which the truth of a condition may change along an axis.
void AddCuts(const Index& condition, int axis, int64_t extent, int64_t width,
             std::set<int64_t>& cuts) {
  const int64_t factor = condition.FactorOf(axis);
  if (factor == 0 || !condition.IsLinearIn(axis)) return;
  const Range rest = (condition - AxesOf({extent}, axis)[0] * factor).range();
  const auto change = [&](int64_t others) {
    const int64_t at = factor > 0 ? CeilDiv(-others, factor) : FloorDiv(others, -factor) + 1;
    return std::clamp<int64_t>(at, 0, extent);
  };
  const auto [low, high] = std::minmax({change(rest.min), change(rest.max)});
  if (low == extent || high == 0) return;
  const int64_t first = low / width;
  const int64_t last = CeilDiv(high, width);
  cuts.insert({first, last});
  if (last - first > kMaxPeeledTiles) return;
  for (int64_t tile = first; tile < last; ++tile) cuts.insert(tile);
}

}  // namespace

std::vector<std::vector<Segment>> SegmentsOf(const StageFacts& facts,
                                             const std::vector<int64_t>& widths) {
  std::vector<std::vector<Segment>> segments(facts.axis_count());
  int64_t copies = 1;
  for (int axis = facts.axis_count() - 1; axis >= 0; --axis) {
    const int64_t extent = facts.extents[axis];
    const int64_t width = widths[axis];
    std::set<int64_t> cuts = {0, extent / width, CeilDiv(extent, width)};
    std::set<int64_t> with_borders = cuts;
    for (const Index& condition : facts.conditions) {
      AddCuts(condition, axis, extent, width, with_borders);
    }
    if (copies * (with_borders.size() - 1) <= kMaxCopiesOfBody) cuts = with_borders;
    int64_t begin = 0;
    for (const int64_t end : cuts) {
      if (end > 0) segments[axis].push_back({begin, end, std::min(width, extent - begin * width)});
      begin = end;
    }
    copies *= std::max<int64_t>(1, static_cast<int64_t>(segments[axis].size()));
  }
  return segments;
}

}  // namespace hone
