#include "compiler/cpu/cost/instruction_model.h"

#include <algorithm>
#include <optional>

#include "base/integers.h"
#include "compiler/cpu/schedule/segments.h"

namespace hone {
namespace {

constexpr int64_t kPageElements = 1024;
constexpr double kAddressLoads = 8;  // a load whose address takes divisions or minima to work out
constexpr double kLoopInstructions = 3;  // that count and branch, in each pass

struct Counts {
  double arithmetic = 0;
  double loads = 0;
  double stores = 0;

  double total() const { return arithmetic + loads + stores; }
  // Those of the busiest unit, plus conflicts between units.
  double Cycles(const MachineCosts& costs, double at_least) const {
    return std::max({arithmetic / costs.arithmetic_per_cycle, loads / costs.loads_per_cycle, stores,
                     (total() + kLoopInstructions) / costs.instructions_per_cycle, at_least}) +
           costs.port_conflict * (loads + stores + kLoopInstructions);
  }
};

class TileModel {
 public:
  TileModel(const Nest& nest, TensorId id, const StageSchedule& schedule, const Target& target)
      : facts_(nest.facts[id]),
        schedule_(schedule),
        costs_(target.costs),
        shares_quotients_(!nest.graph.notes[id].registers.empty()),
        lanes_(schedule.vector_axis < 0 ? 1 : facts_.lanes),
        wide_(facts_.WideDot(schedule)),
        packed_operand_(facts_.PackedOperand(schedule)),
        widths_(facts_.Widths(schedule)),
        counts_(widths_) {
    if (schedule.vector_axis >= 0) counts_[schedule.vector_axis] /= lanes_;
    estimate_.schedule = schedule;
    estimate_.dot_depth = wide_ != nullptr ? wide_->depth : 1;
    estimate_.registers = static_cast<double>(LiveRegisters(facts_, schedule, target));
    spills_ = std::max(0.0, estimate_.registers - target.vector_registers);
    for (int axis = facts_.rank; axis < facts_.axis_count(); ++axis) {
      const auto trips = static_cast<double>(CeilDiv(facts_.extents[axis], widths_[axis]));
      estimate_.inner_trips *= trips;
      if (trips > 1) innermost_trips_ = trips;
      for (const Index& condition : facts_.conditions)
        guarded_ |= trips > 1 && condition.Uses(axis);
    }
    if (schedule.reduction_block > 0) {
      blocks_ = static_cast<double>(CeilDiv(facts_.extents[facts_.rank], schedule.reduction_block));
    }
  }

  StageEstimate Run(const std::vector<int64_t>& sizes) {
    estimate_.accumulators = Points(AxisBit(facts_.rank) - 1);
    estimate_.code_size = Pass().total() + Epilogue().total();
    if (wide_ != nullptr) estimate_.code_size += Pass().arithmetic;  // they are quicker, but more
    estimate_.code_size *= static_cast<double>(CopiesOfBody(facts_, widths_));
    if (const int axis = schedule_.vector_axis; axis >= 0) {
      const int64_t size = axis < facts_.rank ? sizes[axis] : facts_.extents[axis];
      estimate_.lane_use = static_cast<double>(size) /
                           static_cast<double>(RoundUp(std::max<int64_t>(size, 1), lanes_));
    }
    AddTiles(sizes, 0, 1);
    return estimate_;
  }

 private:
  double Points(AxisSet axes) const {
    int64_t points = 1;
    for (int axis = 0; axis < facts_.axis_count(); ++axis) {
      if (Has(axes, axis)) points *= counts_[axis];
    }
    return static_cast<double>(points);
  }

  double LoadsOf(const StageFacts::Access& access) const {
    double loads = access.count * Points(access.axes);
    bool in_blocks = false;
    for (int axis = 0; axis < facts_.axis_count(); ++axis) {
      const int64_t stride = access.strides[axis];
      const auto count = static_cast<double>(counts_[axis]);
      if (stride == 0 || axis == schedule_.vector_axis) continue;
      in_blocks = in_blocks || (stride == 1 && count >= kTransposedRows);
      if (stride == StageFacts::kIrregular) {
        if (shares_quotients_) loads /= count;
        continue;
      }
      // Rows a page apart share a set of the first-level cache, which has only so many ways.
      const bool in_place = access.in_term && access.operand != packed_operand_;
      if (in_place && stride % kPageElements == 0 && count > costs_.l1_ways) loads *= 3;
      // Neighbours in a sliding window read the same elements.
      for (int tap = facts_.rank; tap < facts_.axis_count() && axis < facts_.rank; ++tap) {
        if (access.strides[tap] != stride) continue;
        const auto taps = static_cast<double>(counts_[tap]);
        loads *= (count + taps - 1) / (count * taps);
      }
    }
    if (facts_.contraction && access.in_term && access.slides_irregularly) loads *= kAddressLoads;
    const int64_t stride = schedule_.vector_axis < 0 ? 0 : access.strides[schedule_.vector_axis];
    if (stride == 0 || stride == 1 || access.operand == packed_operand_) return loads;
    if (std::abs(stride) <= kMaxShuffledStride && !in_blocks) {
      return loads * 2 * static_cast<double>(std::abs(stride));
    }
    return loads * (in_blocks ? lanes_ / 4.0 + 3 : 2.0 * lanes_);
  }

  Counts CountsOf(const std::vector<StageFacts::Work>& works, bool in_term) const {
    Counts counts;
    for (const StageFacts::Work& work : works)
      counts.arithmetic += work.operations * Points(work.axes);
    for (const StageFacts::Access& access : facts_.accesses) {
      if (access.in_term == in_term && !access.is_extra_weight) counts.loads += LoadsOf(access);
    }
    return counts;
  }

  // Of the instructions along the last axis, in one pass.
  double Instructions(int64_t terms) const {
    return static_cast<double>(CeilDiv(counts_.back(), terms));
  }

  // The instruction's cost stands for all the arithmetic, and each load serves several terms.
  Counts WideCounts() const {
    const AxisSet others = ~AxisBit(facts_.axis_count() - 1);
    const double steps = Instructions(wide_->depth);
    const double chains = Instructions(wide_->terms());
    // What a chain takes beyond its steps is paid even if it is cut short.
    const double ending = wide_->chain > 1 ? 1 : 0;
    Counts counts{.arithmetic = Points(others) *
                                (steps * (wide_->cost - ending) / wide_->chain + chains * ending)};
    for (const StageFacts::Access& access : facts_.accesses) {
      if (!access.in_term || access.is_extra_weight) continue;
      const double loads = steps * Points(access.axes & others);
      const bool is_packed = access.operand == packed_operand_;
      counts.loads += loads * (is_packed || access.strides.back() <= 1 ? 1 : 3 * wide_->depth);
      if (is_packed && facts_.contraction->right().bits < 8) counts.arithmetic += 0.75 * loads;
      if (is_packed && wide_->expansion == DotExpansion::kWidenedBytes) counts.arithmetic += loads;
    }
    // Loads compete with these instructions more than with those on floats.
    counts.arithmetic += 0.15 * counts.loads;
    // Beyond the widening of its operands, such as a quantisation that is inlined.
    const AxisSet left = facts_.contraction->left().axes;
    for (const StageFacts::Work& work : facts_.term_work) {
      if (work.axes != left) continue;
      counts.arithmetic += (work.operations - 1) * steps * Points(left & others);
    }
    if (wide_->may_overflow()) counts.loads += 2 * chains * Points(others) / estimate_.accumulators;
    return counts;
  }

  Counts Pass() const {
    Counts counts = wide_ != nullptr ? WideCounts() : CountsOf(facts_.term_work, true);
    counts.loads *= guarded_ ? 2 : 1;
    counts.loads += spills_ + (schedule_.prefetch ? 1 : 0);
    counts.stores += spills_;
    return counts;
  }

  Counts Epilogue() const {
    Counts counts = CountsOf(facts_.value_work, false);
    const double results = Points(AxisBit(facts_.rank) - 1);
    const int axis = schedule_.vector_axis;
    counts.stores = results * (axis >= 0 && axis < facts_.rank - 1 ? 1.5 * lanes_ : 1);
    if (axis >= facts_.rank) counts.arithmetic += results * static_cast<double>(counts_[axis] + 10);
    counts.stores += results * (blocks_ - 1);
    counts.loads += results * (blocks_ - 1) * 2;
    return counts;
  }

  // Full register tiles and tails, in every combination of axes.
  void AddTiles(const std::vector<int64_t>& sizes, int axis, double tiles) {
    if (tiles == 0) return;
    if (axis == facts_.rank) return AddTile(tiles);
    const int64_t full = counts_[axis];
    const int64_t whole_tiles = sizes[axis] / widths_[axis];
    if (axis == schedule_.vector_axis && !facts_.contraction && !facts_.shape[axis].is_constant()) {
      // The tail of a run-time extent goes a vector at a time, and is half a tile on average.
      const auto vectors = static_cast<double>(CeilDiv(sizes[axis], lanes_));
      const double singles = std::min(static_cast<double>(full + 1) / 2, vectors);
      AddTiles(sizes, axis + 1, tiles * (vectors - singles) / static_cast<double>(full));
      counts_[axis] = 1;
      AddTiles(sizes, axis + 1, tiles * singles);
      counts_[axis] = full;
      return;
    }
    AddTiles(sizes, axis + 1, tiles * static_cast<double>(whole_tiles));
    counts_[axis] =
        CeilDiv(sizes[axis] % widths_[axis], axis == schedule_.vector_axis ? lanes_ : 1);
    if (counts_[axis] > 0) AddTiles(sizes, axis + 1, tiles);
    counts_[axis] = full;
  }

  void AddTile(double tiles) {
    const Counts epilogue = Epilogue();
    Counts pass;
    double passes = 0;
    // One result at a time cannot hide the latency of a long expression.
    const double results = Points(AxisBit(facts_.rank) - 1);
    double cycles = epilogue.Cycles(costs_, results < 4 ? epilogue.arithmetic * 0.75 : 0);
    if (!facts_.term_work.empty()) {
      pass = Pass();
      const double unrolled = Points(~(AxisBit(facts_.rank) - 1));
      const bool across = schedule_.vector_axis >= facts_.rank;
      double chain = across ? unrolled / static_cast<double>(counts_.back()) : unrolled;
      // Only an addition waits for the last, unless one instruction does it all.
      if (wide_ != nullptr) chain /= wide_->terms() * (wide_->cost > 1 ? 2 : 1);
      passes = static_cast<double>(facts_.inner_points()) / unrolled /
               (across ? lanes_ * static_cast<double>(facts_.extents.back()) /
                             static_cast<double>(RoundUp(facts_.extents.back(), lanes_))
                       : 1);
      // Short reductions of neighbouring tiles overlap, which hides part of their latency.
      const double latency =
          costs_.accumulate_latency * chain * (passes * pass.total() < 100 ? 0.5 : 1.15);
      cycles += passes * pass.Cycles(costs_, latency) + costs_.loop_entry * (3 * blocks_ - 2) +
                (innermost_trips_ > 1 ? costs_.loop_entry * passes / innermost_trips_ : 0);
    }
    estimate_.cycles += tiles * cycles;
    estimate_.vector_operations += tiles * (passes * pass.arithmetic + epilogue.arithmetic);
    estimate_.memory_operations +=
        tiles * (passes * (pass.loads + pass.stores) + epilogue.loads + epilogue.stores);
  }

  const StageFacts& facts_;
  const StageSchedule& schedule_;
  const MachineCosts& costs_;
  bool shares_quotients_;  // as in Winograd: subscripts that divide an axis agree across the tile
  int lanes_;
  const DotInstruction* wide_;
  std::optional<int> packed_operand_;
  std::vector<int64_t> widths_;
  std::vector<int64_t> counts_;  // by axis: elements, or vectors, in the tile being priced
  double spills_ = 0;
  double blocks_ = 1;
  double innermost_trips_ = 1;
  bool guarded_ = false;  // whether the reduction tests bounds as it runs
  StageEstimate estimate_;
};

}  // namespace

int64_t LiveRegisters(const StageFacts& facts, const StageSchedule& schedule,
                      const Target& target) {
  if (facts.term_work.empty()) return 2;
  int64_t results = 1;
  for (const int64_t count : schedule.registers) results *= count;
  const int axis = schedule.vector_axis;
  // Without FMA, instructions overwrite an operand, and LLVM needs room to move sums about.
  const DotInstruction* wide = facts.WideDot(schedule);
  const int of_dot = wide != nullptr ? wide->temporaries : facts.dot ? facts.dot->temporaries : 0;
  int64_t temporaries = std::max(target.has_fma ? 0 : 3, of_dot);
  if (axis < 0 || axis >= facts.rank) {
    const int64_t chains = axis < 0 ? 1 : facts.Widths(schedule)[axis] / facts.lanes;
    return results * chains + (facts.rank > 0 ? schedule.registers.back() : 1) + 1 + temporaries;
  }
  // One row of the tile keeps its vectors for the other rows, which take turns in one register.
  const int64_t vectors = schedule.registers[axis];
  // A vector of weights that is taken apart has two halves.
  const int bits = facts.contraction ? facts.contraction->right().bits : 0;
  if ((bits > 0 && bits < 8) ||
      (wide != nullptr && wide->expansion == DotExpansion::kWidenedBytes)) {
    temporaries += vectors;
  }
  // A sliding window keeps a row of its input for the taps that follow.
  const bool slides = facts.axis_count() > facts.rank + 1 && schedule.unroll > 1 &&
                      std::ranges::all_of(facts.accesses, [&](const StageFacts::Access& access) {
                        return !access.in_term || Has(access.axes, axis);
                      });
  if (slides) return 2 * results + 2 * vectors + temporaries;
  return results + (results > vectors ? vectors : 1) + 1 + temporaries;
}

StageEstimate EstimateInstructions(const Nest& nest, TensorId id, const StageSchedule& schedule,
                                   const std::vector<int64_t>& sizes, const Target& target) {
  return TileModel(nest, id, schedule, target).Run(sizes);
}

}  // namespace hone
