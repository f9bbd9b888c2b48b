#include "compiler/cpu/lower/cache_tiles.h"

#include <numeric>

#include "base/integers.h"

namespace hone {
namespace {

constexpr int64_t kMaxGroup = 8;

// Tiles start at multiples of this. It keeps the register tiles of the stages that feed them as
// aligned as they were tuned, or each tile would compute some of its neighbours' elements again.
int64_t GrainOf(const Nest& nest, const StageSchedules& schedules, const StepStages& stages,
                int axis) {
  const StageFacts& root = nest.facts[stages.back()];
  const int64_t width = root.Widths(schedules[stages.back()])[axis];
  const int64_t tuned = root.TileSizes(schedules[stages.back()])[axis];
  int64_t grain = width;
  for (const TensorId id : stages) {
    const StageFacts& facts = nest.facts[id];
    const std::vector<int64_t> widths = facts.Widths(schedules[id]);
    for (int other = 0; other < facts.rank; ++other) {
      // A stage has the same extent, or one element for each register tile, as Winograd's have.
      const bool is_same = facts.shape[other] == root.shape[axis];
      if (!is_same && facts.shape[other] != CeilDiv(root.shape[axis], width)) continue;
      const int64_t wider = std::lcm(grain, widths[other] * (is_same ? 1 : width));
      if (tuned == root.extents[axis] ? wider <= 4 * tuned : tuned % wider == 0) grain = wider;
    }
  }
  return grain;
}

// A run-time extent is shared evenly among tiles of about the size that was tuned. Their number
// stays a multiple of the tuned one, which suits the threads.
class EvenTiles {
 public:
  EvenTiles(const Nest& nest, const StageSchedules& schedules, const StepStages& stages, int axis)
      : width_(GrainOf(nest, schedules, stages, axis)),
        cells_(CeilDiv(nest.facts[stages.back()].shape[axis], width_)) {
    const StageFacts& facts = nest.facts[stages.back()];
    const int64_t tuned_count = TileCounts(facts, schedules[stages.back()])[axis];
    const int64_t tuned_cells = CeilDiv(facts.TileSizes(schedules[stages.back()])[axis], width_);
    // A tile never grows from one batch entry to two: that doubles its scratch and reuses nothing.
    const bool may_double = tuned_count == 1 && (facts.extents[axis] > 1 || stages.size() == 1);
    most_cells_ = may_double ? 2 * tuned_cells : tuned_cells * 3 / 2;
    const int64_t group = tuned_count <= kMaxGroup ? tuned_count : std::gcd(tuned_count, kMaxGroup);
    count_ = most_cells_ == 1 ? cells_ : Min(CeilDiv(cells_, most_cells_ * group) * group, cells_);
  }

  const Index& count() const { return count_; }

  Span Tile(const Index& number, LoopBuilder& builder) const {
    if (most_cells_ == 1) return {number * width_, width_};
    const Index cells = builder.Let(cells_);
    const Index count = builder.Let(Max(count_, 1));
    const auto start = [&](const Index& tile) {
      return builder.Let(Max(Min(builder.Let(tile * cells) / count, cells_.range().max), 0));
    };
    const Index first = start(number);
    const Index size = builder.Let(Min(Max(start(number + 1) - first, 1), most_cells_));
    return {first * width_, size * width_};
  }

 private:
  int64_t width_;
  Index cells_;  // in units of `width_`
  int64_t most_cells_;
  Index count_;
};

}  // namespace

Region SplitIntoWorkItems(const Nest& nest, const StageSchedules& schedules,
                          const StepStages& stages, LoopStep& step, LoopBuilder& builder) {
  const StageFacts& facts = nest.facts[stages.back()];
  const StageSchedule& schedule = schedules[stages.back()];
  const std::vector<int64_t> tuned_counts = TileCounts(facts, schedule);
  const std::vector<int64_t> sizes = facts.TileSizes(schedule);
  Indices counts(tuned_counts.begin(), tuned_counts.end());
  std::vector<std::optional<EvenTiles>> even(facts.rank);
  for (int axis = 0; axis < facts.rank; ++axis) {
    if (facts.shape[axis].is_constant()) continue;
    counts[axis] = even[axis].emplace(nest, schedules, stages, axis).count();
  }
  step.work_items = ElementCount(counts);
  const Index work_item = Index::Variable(kWorkItemVariable, {0, MostElements(counts) - 1});
  for (Index& count : counts) count = builder.Let(Max(count, 1));

  const std::vector<int> order = facts.LoopOrder(schedule.vector_axis, schedule.tiles_vector_outer);
  Region tile(facts.rank);
  for (auto axis = order.begin(); axis != order.end(); ++axis) {
    Index stride = 1;
    for (auto inner = axis + 1; inner != order.end(); ++inner) stride = stride * counts[*inner];
    const Index number = builder.Let(work_item / stride % counts[*axis]);
    const std::optional<EvenTiles>& tiles = even[*axis];
    tile[*axis] = tiles ? tiles->Tile(number, builder) : Span{number * sizes[*axis], sizes[*axis]};
  }
  return tile;
}

}  // namespace hone
