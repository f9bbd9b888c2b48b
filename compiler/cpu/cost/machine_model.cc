#include "compiler/cpu/cost/machine_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/integers.h"
#include "compiler/cpu/cost/forest_model.h"
#include "compiler/cpu/cost/instruction_model.h"
#include "compiler/cpu/schedule/regions.h"

namespace hone {
namespace {

using Sizes = std::vector<int64_t>;

// On the traffic of a whole intermediate of run-time size. A larger request than the point takes it
// out of the caches, which does not happen to a tile.
constexpr double kGrowingIntermediate = 3;
// On the time that memory takes, if a cache is read head by head.
constexpr double kOutOfOrder = 1.6;
// On the traffic of rows that are fetched ahead.
constexpr double kFetchedAhead = 0.6;
// To join a row's maximum or sum for one block of keys with those before it.
constexpr double kCarryCycles = 15;

// The longer of two things that overlap, and a share of the shorter.
double Overlap(double a, double b, double exposed) {
  return std::max(a, b) + exposed * std::min(a, b);
}

struct Footprint {
  double bytes = 0;
  double run_bytes = 0;  // of each contiguous piece

  // The contiguous bytes that take as long to fetch.
  double EffectiveBytes(const MachineCosts& costs) const {
    return bytes * (run_bytes >= bytes ? 1 : 1 + costs.run_start_bytes / run_bytes);
  }
};

class StepModel {
 public:
  StepModel(const Nest& nest, const StageSchedules& schedules, const StepStages& stages,
            const Target& target, int threads)
      : nest_(nest),
        schedules_(schedules),
        stages_(stages),
        root_(stages.back()),
        target_(target),
        costs_(target.costs),
        threads_(threads),
        first_level_(costs_.l1_share * static_cast<double>(target.l1_bytes)),
        second_level_(costs_.l2_share * static_cast<double>(target.l2_bytes)) {}

  void AddTo(Estimate& total) {
    const StageFacts& facts = nest_.facts[root_];
    const Sizes counts = TileCounts(facts, schedules_[root_]);
    const Sizes tile = facts.TileSizes(schedules_[root_]);
    Region region;
    double largest = 1;  // share of the work in a full tile
    bool cuts_range = false;
    for (int axis = 0; axis < facts.rank; ++axis) {
      region.push_back({Index::Variable(axis, {0, counts[axis] - 1}) * tile[axis], tile[axis]});
      work_items_ *= static_cast<double>(counts[axis]);
      largest *= static_cast<double>(tile[axis]) / static_cast<double>(facts.extents[axis]);
      cuts_range = cuts_range || (counts[axis] > 1 && !facts.shape[axis].is_constant());
    }
    const double tiles = work_items_;
    Span keys;
    if (root_ == nest_.graph.streamed) {
      const int64_t length = KeyBlocksOf(nest_, schedules_).length;
      const int64_t count = CeilDiv(facts.extents.back(), length);
      key_block_ = std::min(length, facts.extents.back());
      keys = {Index::Variable(facts.rank, {0, count - 1}) * length, key_block_};
      key_blocks_ = static_cast<double>(facts.extents.back()) / static_cast<double>(key_block_);
      work_items_ *= key_blocks_;
    }
    regions_ = RegionsOf(nest_, schedules_, stages_, std::move(region), keys, Extents::kAtPoint);

    double scratch_bytes = 0;
    for (const TensorId id : stages_) {
      if (id != root_) scratch_bytes += HeldElements(id) * ElementBytes(id);
    }
    spilled_ = std::clamp(scratch_bytes / second_level_ - 0.6, 0.0, 1.0) *
               Remoteness(scratch_bytes * threads_);

    const size_t first = total.stages.size();
    double cycles = work_items_ * costs_.work_item * static_cast<double>(stages_.size());
    for (const TensorId id : stages_) {
      total.stages.push_back(EstimateStage(id, total));
      cycles += total.stages.back().cycles;
    }
    if (threads_ > 1) cycles += ExchangedBytes(counts) * costs_.remote_byte;
    double share = 1;
    if (threads_ > 1 && tiles > 1) {
      share = std::ceil(tiles / threads_) * largest;
      // A run-time extent that divides evenly among the threads here does not at nearby sizes.
      if (cuts_range) share = std::max(share, (1 + largest * (threads_ - 1) / 2) / threads_);
      // Small work items also let a thread make up for one that was held up.
      share = std::min(1.0, share) + 0.05 * largest;
      total.cycles += costs_.parallel_step;
    }
    total.cycles += cycles * share;
    for (size_t i = first; i < total.stages.size(); ++i) {
      total.stages[i].work_items = tiles;
      total.stages[i].balance = 1 / (share * threads_);
    }
  }

 private:
  double ElementBytes(TensorId id) const {
    const DType type = nest_.graph.tensors[id].type;
    return nest_.graph.IsConstant(id) ? BitWidth(type) / 8.0 : ByteSize(type);
  }

  // Each thread takes a run of the work items. If all steps split their rows so, a thread reads
  // what it wrote itself. This is what moves between cores because this step splits another axis.
  double ExchangedBytes(const Sizes& counts) const {
    const StageFacts& facts = nest_.facts[root_];
    const StageSchedule& schedule = schedules_[root_];
    int rows = nest_.graph.notes[root_].leading_axes;
    while (rows < facts.rank && facts.extents[rows] == 1) ++rows;
    const std::vector<int> order =
        facts.LoopOrder(schedule.vector_axis, schedule.tiles_vector_outer);
    const auto split = std::ranges::find_if(order, [&](int axis) { return counts[axis] > 1; });
    if (split != order.end() && *split == rows) return 0;
    // The result goes to its readers' cores, and its lines must first be taken from them.
    double bytes = 2 * nest_.elements[root_] * ElementBytes(root_);
    for (const TensorId id : stages_) {
      for (const StageFacts::Access& access : nest_.facts[id].accesses) {
        if (nest_.graph.IsConstant(access.tensor) ||
            schedules_[access.tensor].placement == Placement::kTile) {
          continue;
        }
        bytes += FootprintOf(access, nest_.facts[id].extents).bytes;
      }
    }
    return bytes * (1 - 1.0 / threads_);
  }

  // What fetching an intermediate of this size costs, over what it does from the third level.
  double Remoteness(double bytes) const {
    const double missed =
        std::clamp(4 * bytes / static_cast<double>(target_.l3_bytes) - 0.5, 0.0, 1.0);
    return std::lerp(1.0, costs_.memory_byte / costs_.l3_byte, missed);
  }

  double RemotenessOf(TensorId id) const {
    const bool is_intermediate = id >= nest_.graph.operand_count && id != nest_.graph.order.back();
    return is_intermediate ? Remoteness(nest_.elements[id] * ElementBytes(id)) : 1;
  }

  Footprint FootprintOf(const StageFacts::Access& access, const Sizes& sizes) const {
    std::array<std::pair<double, double>, 64> axes;  // stride and size
    size_t used = 0;
    double scattered = 1;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (access.strides[axis] == StageFacts::kIrregular) {
        scattered *= static_cast<double>(sizes[axis]);
      } else if (access.strides[axis] != 0) {
        axes[used++] = {std::abs(access.strides[axis]), sizes[axis]};
      }
    }
    std::sort(axes.begin(), axes.begin() + used);
    double elements = 1;
    double span = 1;
    double run = 1;
    for (const auto& [stride, size] : std::span(axes.data(), used)) {
      const double longer = span + (size - 1) * stride;
      elements *= std::min(size, longer / span);
      if (run == span && stride <= span) run = longer;
      span = longer;
    }
    elements *= scattered * (scattered > 1 ? 1 : access.count);
    const double bytes = ElementBytes(access.tensor);
    return {std::min(elements, HeldElements(access.tensor)) * bytes, run * bytes};
  }

  double HeldElements(TensorId id) const {
    if (schedules_[id].placement != Placement::kTile) return nest_.elements[id];
    double elements = 1;
    for (const Span& span : regions_[id]) elements *= static_cast<double>(span.size.value());
    return elements;
  }

  Footprint OutputFootprint(TensorId id, const Sizes& sizes) const {
    Footprint output{ElementBytes(id), ElementBytes(id)};
    bool contiguous = true;
    for (int axis = nest_.facts[id].rank - 1; axis >= 0; --axis) {
      output.bytes *= static_cast<double>(sizes[axis]);
      if (contiguous) output.run_bytes = output.bytes;
      contiguous = contiguous && sizes[axis] == nest_.facts[id].extents[axis];
    }
    return output;
  }

  // With an element for each point of the access's axes, though windows may overlap.
  double DenseBytes(const StageFacts::Access& access, const Sizes& sizes) const {
    double bytes = ElementBytes(access.tensor);
    for (int axis = 0; axis < sizes.size(); ++axis) {
      if (Has(access.axes, axis)) bytes *= static_cast<double>(sizes[axis]);
    }
    return bytes;
  }

  // What a work item reads for the access's side of a product, which may span several tensors.
  double BytesOfSide(TensorId id, const StageFacts::Access& access, const Sizes& sizes,
                     double own_bytes) const {
    double bytes = own_bytes;
    for (const StageFacts::Access& other : nest_.facts[id].accesses) {
      if (&other != &access && access.operand >= 0 && other.operand == access.operand)
        bytes += FootprintOf(other, sizes).bytes;
    }
    // Guards choose between the tensors, so each element of the operand reads only one.
    return std::max(own_bytes, std::min(bytes, DenseBytes(access, sizes)));
  }

  // How many work items in a row find what the access reads still in the cache.
  double WorkItemsSharing(TensorId id, const StageFacts::Access& access, const Sizes& sizes,
                          double bytes) const {
    if (BytesOfSide(id, access, sizes, bytes) > second_level_) return 1;
    if (HeldElements(access.tensor) * ElementBytes(access.tensor) < second_level_ / 2) {
      return std::max(1.0, work_items_ * bytes /
                               (HeldElements(access.tensor) * ElementBytes(access.tensor)) /
                               threads_);
    }
    if (id != root_ || key_blocks_ > 1) return 1;
    const StageFacts& facts = nest_.facts[id];
    const StageSchedule& schedule = schedules_[id];
    const Sizes counts = TileCounts(facts, schedule);
    const std::vector<int> order =
        facts.LoopOrder(schedule.vector_axis, schedule.tiles_vector_outer);
    double sharing = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (counts[*axis] > 1 && Has(access.axes, *axis)) break;
      sharing *= static_cast<double>(counts[*axis]);
    }
    return std::min(sharing, std::max(1.0, work_items_ / threads_));
  }

  // Within a cache tile, one operand stays put while register tiles sweep over the other. Returns
  // the cycles for the first-level misses of a work item.
  double AddSweeps(TensorId id, const Sizes& sizes, StageEstimate& estimate) const {
    const StageFacts& facts = nest_.facts[id];
    const StageSchedule& schedule = schedules_[id];
    const Sizes widths = facts.Widths(schedule);
    const AxisSet batch = facts.BatchAxes(schedule.vector_axis);
    const std::vector<int> order = facts.LoopOrder(schedule.vector_axis, schedule.vector_outer);
    Sizes cell = sizes;
    Sizes sweep = sizes;
    double sweeps = 1;
    double cells = 1;
    double batches = 1;
    for (const int axis : order) {
      cell[axis] = std::min(sizes[axis], widths[axis]);
      const auto count = static_cast<double>(CeilDiv(sizes[axis], widths[axis]));
      cells *= count;
      const bool inside =
          schedule.vector_outer ? axis != schedule.vector_axis : axis == order.back();
      if (inside && !Has(batch, axis)) continue;
      sweep[axis] = cell[axis];
      (Has(batch, axis) ? batches : sweeps) *= count;
    }
    double blocks = 1;
    if (schedule.reduction_block > 0 && key_block_ == 0) {
      blocks = static_cast<double>(CeilDiv(sizes[facts.rank], schedule.reduction_block));
      cell[facts.rank] = sweep[facts.rank] = schedule.reduction_block;
    }
    double cell_bytes = 0;
    for (const StageFacts::Access& access : facts.accesses) {
      if (!access.in_term || access.is_extra_weight) continue;
      const double in_cell = FootprintOf(access, cell).bytes;
      const double in_sweep = FootprintOf(access, sweep).bytes;
      (in_sweep > in_cell ? estimate.streamed_bytes : estimate.reused_bytes) += in_sweep;
      cell_bytes += in_cell;
    }
    const double all = estimate.streamed_bytes + estimate.reused_bytes;
    if (all > second_level_) {
      estimate.far_bytes += work_items_ * blocks * batches * (sweeps - 1) *
                            estimate.streamed_bytes * std::min(1.0, all / second_level_ - 0.8);
    }
    if (const double output = OutputFootprint(id, sizes).bytes / batches;
        output + all > second_level_) {
      estimate.far_bytes += work_items_ * batches * (blocks - 1) * 2 * output;
    }
    if (all < first_level_) return 0;
    const double missed =
        cell_bytes > first_level_ ? cell_bytes : cell_bytes - estimate.reused_bytes;
    return cells * blocks * missed * costs_.l2_byte;
  }

  StageEstimate EstimateStage(TensorId id, Estimate& total) const {
    const StageFacts& facts = nest_.facts[id];
    const StageSchedule& schedule = schedules_[id];
    Sizes sizes = facts.extents;
    StageEstimate estimate;
    if (id == root_) estimate = EstimateInstructions(nest_, id, schedule, sizes, target_);
    for (int axis = 0; axis < facts.rank; ++axis) sizes[axis] = regions_[id][axis].size.value();
    const bool is_carried = static_cast<bool>(nest_.graph.notes[id].rescale);
    if (id != root_) {
      // The estimate for a carried reduction covers all of its blocks.
      const double runs = is_carried ? work_items_ / key_blocks_ : work_items_;
      estimate = EstimateInstructions(nest_, id, schedule, sizes, target_);
      estimate.cycles *= runs;
      estimate.vector_operations *= runs;
      estimate.memory_operations *= runs;
      estimate.recompute = runs * HeldElements(id) / nest_.elements[id];
      if (is_carried) estimate.cycles += work_items_ * HeldElements(id) * kCarryCycles;
    }
    if (is_carried) sizes.back() = key_block_;
    if (facts.contraction) {
      total.multiply_adds +=
          nest_.elements[id] * static_cast<double>(facts.inner_points()) * estimate.recompute;
    }
    estimate.cycles += work_items_ * AddSweeps(id, sizes, estimate);
    const double weight_bytes = AddTraffic(id, sizes, estimate);
    total.weight_bytes += weight_bytes;

    const double far_cycles = estimate.far_bytes * costs_.l3_byte;
    estimate.cycles = Overlap(estimate.cycles, far_cycles, costs_.l3_exposed);
    const bool hides_weights =
        schedule.prefetch && (facts.SweepsPanels(schedule) || !facts.SweepsRows(schedule));
    estimate.cycles = Overlap(estimate.cycles, weight_bytes * costs_.memory_byte,
                              hides_weights ? costs_.prefetched_exposed : costs_.memory_exposed);
    estimate.cycles += estimate.code_size * costs_.instruction_fetch * threads_;
    estimate.far_bytes += weight_bytes;
    return estimate;
  }

  // Whether it goes through a cache by small blocks of whole keys, and fetches each ahead.
  bool IsReadInOrder(TensorId id, const StageFacts::Access& cache, Sizes sizes) const {
    const StageFacts& facts = nest_.facts[id];
    if (!schedules_[id].prefetch || facts.StreamedCache(schedules_[id]) != &cache) return false;
    const auto [keys, steps_by_blocks] = facts.KeyAxis(cache);
    if (steps_by_blocks) sizes[keys] = 1;
    const Footprint block = FootprintOf(cache, sizes);
    return block.run_bytes >= block.bytes && block.bytes < second_level_ / 4 &&
           sizes[keys] < facts.extents[keys];
  }

  // Adds what each work item brings in and puts out, and the cost of packing. Returns the bytes of
  // the weights and caches, which come from memory once.
  double AddTraffic(TensorId id, const Sizes& sizes, StageEstimate& estimate) const {
    const StageFacts& facts = nest_.facts[id];
    const StageSchedule& schedule = schedules_[id];
    Footprint output = OutputFootprint(id, sizes);
    // With the vector axis outermost, neighbouring register tiles are a row apart.
    const auto in_panels = [&](Footprint footprint) {
      if (schedule.vector_outer) {
        const auto width = static_cast<double>(facts.Widths(schedule)[schedule.vector_axis]);
        footprint.run_bytes = std::min(footprint.run_bytes, 2 * width * ElementBytes(id));
      }
      return footprint;
    };
    const double ahead = schedule.prefetch && facts.SweepsRows(schedule) ? kFetchedAhead : 1;
    estimate.tile_bytes = output.bytes;
    double weight_bytes = 0;
    double scratch_bytes = id == root_ ? 0 : output.bytes;
    for (const StageFacts::Access& access : facts.accesses) {
      Footprint read = FootprintOf(access, sizes);
      estimate.tile_bytes += read.bytes;
      const bool packed = access.operand == facts.PackedOperand(schedule);
      if (schedules_[access.tensor].placement == Placement::kTile) {
        scratch_bytes += read.bytes;
        if (packed) AddPacking(id, access, sizes, estimate);
        continue;
      }
      if (Has(access.axes, schedule.vector_axis)) read = in_panels(read);
      const double fetched = (packed ? read.bytes : read.EffectiveBytes(costs_)) * work_items_ /
                             WorkItemsSharing(id, access, sizes, read.bytes);
      const double once = FootprintOf(access, facts.extents).bytes;
      if (nest_.graph.IsConstant(access.tensor)) {
        weight_bytes += once;
        const bool stays = once < static_cast<double>(target_.l3_bytes) / 4;
        estimate.far_bytes +=
            std::max(0.0, fetched - once) * (stays ? 1.5 : costs_.memory_byte / costs_.l3_byte);
        continue;
      }
      if (access.is_cache)
        weight_bytes += once * (IsReadInOrder(id, access, sizes) ? 1 : kOutOfOrder);
      estimate.far_bytes += access.is_cache
                                ? std::max(0.0, fetched - once)
                                : fetched * RemotenessOf(access.tensor) *
                                      (ahead < 1 && facts.ReadsWholeRows(access) ? ahead : 1);
      if (packed) AddPacking(id, access, sizes, estimate);
    }
    if (id == root_) {
      const bool may_grow = id != nest_.graph.order.back() && DependsOnSizes(facts.shape);
      estimate.far_bytes += ahead *
                            std::max(may_grow ? kGrowingIntermediate : 1, RemotenessOf(id)) *
                            work_items_ / key_blocks_ * in_panels(output).EffectiveBytes(costs_);
    }
    estimate.far_bytes += work_items_ * scratch_bytes * spilled_;
    return weight_bytes;
  }

  void AddPacking(TensorId id, const StageFacts::Access& access, const Sizes& sizes,
                  StageEstimate& estimate) const {
    const StageSchedule& schedule = schedules_[id];
    const bool whole = schedule.packing == Packing::kWhole;
    const double copy = DenseBytes(access, whole ? nest_.facts[id].extents : sizes);
    const double copied = whole ? copy : work_items_ * copy;
    const double vectors = copied / target_.vector_bytes;
    estimate.cycles +=
        vectors * (access.strides[schedule.vector_axis] == 1 ? costs_.pack_vector
                                                             : costs_.pack_strided_vector);
    if (whole || copy > second_level_) estimate.far_bytes += 2 * copied;
    if (whole && threads_ > 1) estimate.cycles += costs_.parallel_step * threads_;
  }

  const Nest& nest_;
  const StageSchedules& schedules_;
  const StepStages& stages_;
  TensorId root_;
  const Target& target_;
  const MachineCosts& costs_;
  int threads_;
  double first_level_;
  double second_level_;
  double work_items_ = 1;  // with one for each block of keys, if the step streams
  double key_blocks_ = 1;
  int64_t key_block_ = 0;
  double spilled_ = 0;  // the share of the scratch that leaves the second level, by its remoteness
  std::vector<Region> regions_;
};

}  // namespace

Estimate EstimateSchedule(const Nest& nest, const StageSchedules& schedules, const Target& target,
                          int threads) {
  Estimate estimate;
  const absl::StatusOr<std::vector<StepStages>> steps = StepsOf(nest, schedules);
  HONE_CHECK(steps.ok());
  for (const StepStages& stages : *steps) {
    const Tensor& root = nest.graph.tensors[stages.back()];
    if (root.is_regular() && root.elements() > 0) {
      StepModel(nest, schedules, stages, target, threads).AddTo(estimate);
      continue;
    }
    if (root.kind == TensorKind::kForest) {
      const StageEstimate& forest = estimate.stages.emplace_back(
          EstimateForest(nest, stages.back(), schedules[stages.back()], target, threads));
      estimate.cycles += forest.cycles / (forest.balance * threads);
      estimate.has_forest = true;
      continue;
    }
    const StageFacts& facts = nest.facts[stages.back()];
    const double elements = nest.elements[stages.back()];
    const double rows = root.kind == TensorKind::kSort
                            ? elements / static_cast<double>(facts.extents[facts.rank - 1])
                            : 1;
    const double points = elements + rows * static_cast<double>(facts.inner_points());
    estimate.stages.push_back({.cycles = target.costs.sequential_element * points});
    estimate.cycles += estimate.stages.back().cycles;
  }
  return estimate;
}

}  // namespace hone
