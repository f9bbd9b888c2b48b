#include "compiler/cpu/cost/forest_model.h"

#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "compiler/cpu/schedule/forest_loops.h"
#include "compiler/ir/forest.h"

namespace hone {
namespace {

// In cycles.
constexpr double kStep = 2.5;
constexpr double kStepLatency = 22;
constexpr double kMisprediction = 20;
constexpr double kFarLine = 6;  // a cache line from beyond the second level
constexpr double kWakeThreads = 4000;

double Real(int64_t value) { return static_cast<double>(value); }

// How far the deepest of so many rows goes. Trees that grow freely are about as deep as random
// search trees.
double DepthReached(const Forest& forest, double splits, double chains) {
  const double mean = 1.3 * std::log2(splits + 1);
  return std::min(Real(forest.depth), mean * (1 + 0.12 * std::log2(chains)));
}

// For one row and one tree.
double WalkCycles(const Forest& forest, const ForestLoops& loops, double splits) {
  const double chains = Real(loops.registers * std::min(loops.trees, forest.trees));
  const double step = std::max(kStep, kStepLatency / chains) * (forest.has_masks() ? 1.15 : 1);
  const double of_tree = 4 / Real(loops.registers);
  if (loops.steps == 0) return of_tree + step * Real(forest.depth);
  const double depth = DepthReached(forest, splits, chains) + Real(loops.steps - 1) / 2;
  return of_tree + (step + 0.3 / Real(loops.steps)) * depth + kMisprediction / chains;
}

}  // namespace

StageEstimate EstimateForest(const Nest& nest, TensorId id, const StageSchedule& schedule,
                             const Target& target, int threads) {
  const Tensor& stage = nest.graph.tensors[id];
  const StageFacts& facts = nest.facts[id];
  const Forest forest = *ForestOf(stage, nest.graph.tensors);
  const ForestLoops loops = *ForestLoopsOf(schedule, facts.lanes);
  const int64_t rows = RoundUp(std::max<int64_t>(facts.extents[0], 1), loops.cell);
  const double tile = Real(std::min(loops.tile, rows));
  const double trees = Real(forest.groups * forest.trees);
  const double splits = Real(forest.splits) / trees;
  const double bytes = ByteSize(stage.type);

  const double of_split = 2 + Real(loops.registers) * (forest.has_masks() ? 1.4 : 1.2);
  double cycles = loops.sweeps ? 1 + (kMisprediction + splits * of_split) / Real(loops.cell)
                               : WalkCycles(forest, loops, splits);
  cycles += 1.5 * Real(CeilDiv(forest.width, facts.lanes));

  StageEstimate estimate{.schedule = schedule,
                         .accumulators = Real(loops.chains()),
                         .inner_trips = trees,
                         .reused_bytes = tile * Real(forest.columns + forest.width) * bytes,
                         .streamed_bytes = Real(forest.table_size()) * bytes,
                         .work_items = Real(CeilDiv(rows, loops.tile))};
  if (estimate.reused_bytes > Real(target.l1_bytes)) cycles *= loops.sweeps ? 1.15 : 1.03;
  if (estimate.reused_bytes > Real(target.l2_bytes) / 2) cycles *= 1.2;
  const double lines = std::min(estimate.streamed_bytes / trees / kCacheLineBytes,
                                tile * DepthReached(forest, splits, 1));
  const bool is_far = estimate.streamed_bytes > Real(target.l2_bytes);
  cycles += (4 + lines * (is_far ? kFarLine : 1)) / tile;

  estimate.cycles = Real(rows) * (trees * cycles + 2 * Real(forest.columns));
  const double rounds = std::ceil(estimate.work_items / threads);
  if (threads > 1 && estimate.work_items > 1) estimate.cycles += kWakeThreads;
  estimate.balance = Real(rows) / (rounds * tile * threads);
  return estimate;
}

}  // namespace hone
