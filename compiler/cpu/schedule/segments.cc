#include "compiler/cpu/schedule/segments.h"

#include <algorithm>
#include <set>

#include "base/integers.h"

namespace hone {
namespace {

// Past these, the remaining guards are tested at run time.
constexpr int64_t kMaxCopiesOfBody = 100;
constexpr int64_t kMaxPeeledTiles = 3;
// Past these, a product's run-time tail takes a few rows at a time, or one.
constexpr int64_t kMaxExactTail = 8;
constexpr int64_t kRowsInPiece = 4;
constexpr int64_t kMaxCopiesForTails = 36;

// Adds the register tiles at which the truth of a condition may change along an axis.
void AddCuts(const Index& condition, const StageFacts& facts, int axis, int64_t extent,
             int64_t width, std::set<int64_t>& cuts) {
  const int64_t factor = condition.FactorOf(axis);
  if (factor == 0 || !condition.IsLinearIn(axis)) return;
  const Range rest = (condition - Index::Axis(axis, facts.shape[axis]) * factor).range();
  const auto change = [&](int64_t others) {
    const int64_t at = factor > 0 ? CeilDiv(-others, factor) : FloorDiv(others, -factor) + 1;
    return std::clamp<int64_t>(at, 0, extent);
  };
  const auto [low, high] = std::minmax({change(rest.min), change(rest.max)});
  if (low == extent || high == 0) return;
  const int64_t first = low / width;
  const int64_t last = CeilDiv(high, width);
  cuts.insert({first, last});
  if (last - first > kMaxPeeledTiles) {
    // With a wide dilation, little else changes before the tile at the border's inner end.
    cuts.insert(factor > 0 ? high / width : CeilDiv(low, width));
    return;
  }
  for (int64_t tile = first; tile < last; ++tile) cuts.insert(tile);
}

// For the extent at the subgraph's point, within loops that are there this many times.
std::set<int64_t> CutsOf(const StageFacts& facts, int axis, int64_t width, int64_t copies) {
  const int64_t extent = facts.extents[axis];
  const std::set<int64_t> cuts = {0, extent / width, CeilDiv(extent, width)};
  std::set<int64_t> with_borders = cuts;
  for (const Index& condition : facts.conditions) {
    AddCuts(condition, facts, axis, extent, width, with_borders);
  }
  return copies * (with_borders.size() - 1) <= kMaxCopiesOfBody ? with_borders : cuts;
}

std::vector<Segment> FixedSegments(const StageFacts& facts, int axis, int64_t width,
                                   int64_t copies) {
  std::vector<Segment> segments;
  int64_t begin = 0;
  for (const int64_t end : CutsOf(facts, axis, width, copies)) {
    if (end > 0)
      segments.push_back({begin, end, std::min(width, facts.extents[axis] - begin * width)});
    begin = end;
  }
  return segments;
}

// The whole register tiles of a run-time extent: an interior without guards, between two borders.
std::vector<Segment> InteriorAndBorders(const StageFacts& facts, int axis, int64_t width) {
  const Index whole = facts.shape[axis] / width;
  Segment interior{0, whole, width};
  std::set<int64_t> cuts = {0};
  for (const Index& condition : facts.conditions) {
    const int64_t factor = condition.FactorOf(axis);
    if (factor == 0 || !condition.IsLinearIn(axis)) continue;
    const Index others = condition - Index::Axis(axis, facts.shape[axis]) * factor;
    if (!others.DependsOnSizes()) {
      AddCuts(condition, facts, axis, facts.shape[axis].range().max, width, cuts);
    } else if (factor < 0) {
      interior.end = Min(interior.end, (others.Least() / -factor + 1) / width);
      interior.holding.push_back(condition);
    }
  }
  interior.begin = *cuts.rbegin();
  std::vector<Segment> segments;
  if (interior.begin != 0) segments.push_back({0, Min(interior.begin, whole), width});
  segments.push_back(interior);
  if (interior.end != whole) segments.push_back({Max(interior.begin, interior.end), whole, width});
  return segments;
}

// 1 where the two are equal, and at most 0 elsewhere.
Index OnceIfEqual(const Index& a, const Index& b) { return Min(Min(a - b, b - a) + 1, 1); }

// What is left of a run-time extent: pieces of `piece` elements, and then one of each shorter
// length.
void AddTail(const Index& extent, int64_t width, int64_t piece, std::vector<Segment>& segments) {
  const Index left = extent % width;
  const Index cell = extent / width;
  if (left == 0) return;
  if (piece < width) segments.push_back({cell, cell + 1, piece, left / piece});
  for (int64_t length = 1; length < piece; ++length) {
    const Index count = OnceIfEqual(left % piece, length);
    segments.push_back({cell, cell + 1, length, count, left / piece * piece});
  }
}

// The same along the vector axis: one piece of each number of vectors, or else single vectors.
void AddVectorTail(const Index& extent, int64_t width, int64_t lanes, bool exact,
                   std::vector<Segment>& segments) {
  const Index vectors = CeilDiv(extent % width, lanes);
  if (vectors == 0) return;
  for (int64_t count = 1; count <= (exact ? width / lanes : 1); ++count) {
    segments.push_back({.begin = extent / width,
                        .end = extent / width + 1,
                        .width = count * lanes,
                        .pieces = exact ? OnceIfEqual(vectors, count) : vectors,
                        .is_masked = true});
  }
}

}  // namespace

std::vector<std::vector<Segment>> SegmentsOf(const StageFacts& facts, const StageSchedule& schedule,
                                             bool exact_tails) {
  const std::vector<int64_t> widths = facts.Widths(schedule);
  std::vector<std::vector<Segment>> by_axis(facts.axis_count());
  int64_t copies = 1;
  for (int axis = facts.axis_count() - 1; axis >= 0; --axis) {
    const Index& extent = facts.shape[axis];
    const int64_t width = widths[axis];
    std::vector<Segment>& segments = by_axis[axis];
    if (extent.is_constant()) {
      segments = FixedSegments(facts, axis, width, copies);
    } else {
      segments = InteriorAndBorders(facts, axis, width);
      if (copies * (std::ssize(segments) + 1) > kMaxCopiesForTails)
        segments = {{0, extent / width, width}};
      const int64_t rows = width <= kMaxExactTail ? width : kRowsInPiece;
      const bool is_product_output = facts.contraction && axis < facts.rank;
      const bool keeps_rows = is_product_output && copies * rows <= kMaxCopiesForTails;
      if (axis != schedule.vector_axis) {
        AddTail(extent, width, exact_tails ? width : keeps_rows ? rows : 1, segments);
      } else {
        const bool exact =
            is_product_output && copies * (width / facts.lanes + 1) <= kMaxCopiesForTails;
        AddVectorTail(extent, width, facts.lanes, exact, segments);
      }
    }
    copies *= std::max<int64_t>(1, std::ssize(segments));
  }
  return by_axis;
}

int64_t CopiesOfBody(const StageFacts& facts, const std::vector<int64_t>& widths) {
  int64_t copies = 1;
  for (int axis = facts.axis_count() - 1; axis >= 0; --axis) {
    copies *= std::max<int64_t>(1, std::ssize(CutsOf(facts, axis, widths[axis], copies)) - 1);
  }
  return copies;
}

}  // namespace hone
