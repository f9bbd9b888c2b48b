#include "compiler/cpu/space/knobs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "base/integers.h"
#include "compiler/cpu/cost/instruction_model.h"
#include "compiler/cpu/schedule/sum_blocks.h"
#include "compiler/cpu/space/forest_knobs.h"

namespace hone {
namespace {

constexpr int64_t kMaxUnrolledPoints = 64;
constexpr int64_t kMaxUnrolledTerms = 128;  // a longer body gains nothing, and compiles slowly
constexpr int64_t kMaxVectors = 8;
constexpr int64_t kMaxRows = 14;
constexpr int64_t kUsualKeyBlock = 192;
constexpr std::array<int64_t, 9> kKeyBlocks = {32, 48, 96, 128, 192, 256, 384, 512, 768};

int64_t Product(const std::vector<int64_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), int64_t{1}, std::multiplies());
}

}  // namespace

StageKnobs::StageKnobs(const Nest& nest, TensorId id, const Target& target,
                       std::optional<Panel> panel)
    : nest_(nest),
      id_(id),
      stage_(nest.graph.tensors[id]),
      facts_(nest.facts[id]),
      target_(target),
      panel_(panel) {
  if (!stage_.is_regular()) return;
  const std::vector<int64_t>& least = nest.graph.notes[id].registers;
  for (const int axis : VectorAxes()) {
    if (facts_.TakesWideDots(axis)) {
      for (const DotInstruction& dot : facts_.wide_dots) AddRegisterTiles(axis, dot.name);
    } else if (least.empty()) {
      AddRegisterTiles(axis, "");
    } else if (const int64_t columns = nest.graph.notes[id].columns; columns > 0) {
      if (axis != facts_.rank - 1) continue;
      register_tiles_.push_back({axis, least});
      register_tiles_.back().counts[axis] = columns / facts_.lanes;
    } else if (least[axis] == 1) {
      register_tiles_.push_back({axis, least});
    }
  }
  if (register_tiles_.empty()) {
    register_tiles_.push_back({-1, least.empty() ? std::vector<int64_t>(facts_.rank, 1) : least});
  }
}

// The last axis, which is stored contiguously, and others where it is short or is not what the
// stage reads contiguously.
std::vector<int> StageKnobs::VectorAxes() const {
  if (panel_ && panel_->vector_axis >= 0) return {panel_->vector_axis};
  const int last = facts_.rank - 1;
  const bool is_short = last < 0 || facts_.extents[last] < facts_.lanes;
  std::vector<int> axes;
  if (last >= 0) axes.push_back(last);
  for (int axis = facts_.axis_count() - 1; axis >= 0; --axis) {
    const bool allowed = axis < last || (axis > last && axis == facts_.axis_count() - 1);
    if (!allowed || facts_.extents[axis] < 2) continue;
    const bool contiguous =
        std::any_of(facts_.accesses.begin(), facts_.accesses.end(), [&](const auto& access) {
          return access.strides[axis] == 1 &&
                 access.in_term == (stage_.kind == TensorKind::kReduce);
        });
    // A product with enough columns never gains from sums across lanes.
    const bool has_columns = !is_short && facts_.contraction &&
                             facts_.contraction->has_constant_weight() &&
                             !facts_.contraction->left().is_constant;
    if ((contiguous && !has_columns) || (is_short && axis >= last - 1)) axes.push_back(axis);
  }
  return axes;
}

void StageKnobs::AddRegisterTiles(int vector_axis, std::string_view dot) {
  std::vector<int> row_axes = facts_.LoopOrder(vector_axis, false);
  std::erase(row_axes, vector_axis);
  // Rows that the stage reads contiguously can be loaded as a block.
  for (const StageFacts::Access& access : facts_.accesses) {
    const auto row = std::find_if(row_axes.begin(), row_axes.end(),
                                  [&](int axis) { return access.strides[axis] == 1; });
    if (row != row_axes.end() && !facts_.contraction) std::rotate(row, row + 1, row_axes.end());
  }
  const auto extent = [&](size_t from_end) {
    return from_end <= row_axes.size() ? facts_.extents[row_axes[row_axes.size() - from_end]] : 1;
  };
  const bool across = vector_axis >= facts_.rank;
  const bool reduces = stage_.kind == TensorKind::kReduce;
  const int64_t most_results = reduces ? target_.vector_registers : kMaxVectors;
  const int64_t most_vectors =
      across ? 1 : std::min(kMaxVectors, CeilDiv(facts_.extents[vector_axis], facts_.lanes));

  std::vector<RegisterTile> tiles;
  int64_t largest = 1;
  for (int64_t vectors = 1; vectors <= most_vectors; ++vectors) {
    if (panel_ && panel_->vectors != 0 && panel_->vectors != vectors) continue;
    for (int64_t rows = 1; rows <= std::min(kMaxRows, extent(1)); ++rows) {
      const bool stacks = rows == extent(1) || (across && (rows == 1 || facts_.contraction));
      for (int64_t stack = 1; stack <= (stacks ? std::min<int64_t>(extent(2), 7) : 1); ++stack) {
        StageSchedule schedule{.vector_axis = vector_axis,
                               .registers = std::vector<int64_t>(facts_.rank, 1),
                               .dot = dot};
        if (!across) schedule.registers[vector_axis] = vectors;
        if (rows > 1) schedule.registers[row_axes.back()] = rows;
        if (stack > 1) schedule.registers[row_axes[row_axes.size() - 2]] = stack;
        const int64_t results = vectors * rows * stack;
        if (results > most_results ||
            (!reduces && (results % 2 == 1) && results > 1 && vectors < most_vectors) ||
            LiveRegisters(facts_, schedule, target_) > target_.vector_registers) {
          continue;
        }
        largest = std::max(largest, results);
        tiles.push_back({vector_axis, std::move(schedule.registers), dot});
      }
    }
  }
  // A product needs enough independent sums to keep its multipliers busy.
  const int64_t fewest = facts_.contraction && !across ? std::min<int64_t>(largest / 2, 6) : 1;
  for (RegisterTile& tile : tiles) {
    if (Product(tile.counts) >= fewest) register_tiles_.push_back(std::move(tile));
  }
}

const StageKnobs::RegisterTile& StageKnobs::Nearest(const StageSchedule& schedule) const {
  const auto distance = [&](const RegisterTile& tile) {
    double sum = tile.vector_axis == schedule.vector_axis ? 0 : 100;
    if (tile.dot != schedule.dot) sum += 10;
    for (size_t axis = 0; axis < std::min(tile.counts.size(), schedule.registers.size()); ++axis) {
      if (tile.counts[axis] == schedule.registers[axis]) continue;
      const auto wanted = static_cast<double>(std::max<int64_t>(schedule.registers[axis], 1));
      sum += std::abs(std::log(static_cast<double>(tile.counts[axis]) / wanted));
    }
    return sum;
  };
  for (const RegisterTile& tile : register_tiles_) {
    if (tile.vector_axis == schedule.vector_axis && tile.counts == schedule.registers &&
        tile.dot == schedule.dot) {
      return tile;
    }
  }
  return *std::min_element(register_tiles_.begin(), register_tiles_.end(),
                           [&](const auto& a, const auto& b) { return distance(a) < distance(b); });
}

int64_t StageKnobs::Cells(const StageSchedule& schedule, int axis) const {
  return CeilDiv(facts_.extents[axis],
                 schedule.registers[axis] * (axis == schedule.vector_axis ? facts_.lanes : 1));
}

StageSchedule StageKnobs::First(Placement placement) const {
  if (!stage_.is_regular()) return Normalize({});
  const bool reads_cache = std::ranges::any_of(facts_.accesses, &StageFacts::Access::is_cache);
  StageSchedule best;
  double least = std::numeric_limits<double>::infinity();
  for (const RegisterTile& registers : register_tiles_) {
    const StageSchedule candidate =
        Normalize({.placement = placement,
                   .vector_axis = registers.vector_axis,
                   .registers = registers.counts,
                   .vector_outer =
                       facts_.PackableOperand(registers.vector_axis) && facts_.inner_points() >= 32,
                   .unroll = facts_.inner_points() < 32 ? 32
                             : registers.dot.empty()    ? 4
                                                        : 16,
                   .packing = reads_cache ? Packing::kNone : Packing::kTile,
                   .prefetch = true,
                   .dot = registers.dot});
    const double cycles =
        EstimateInstructions(nest_, id_, candidate, facts_.extents, target_).cycles;
    if (cycles < least) {
      least = cycles;
      best = candidate;
    }
  }
  return best;
}

StageSchedule StageKnobs::Normalize(StageSchedule schedule) const {
  if (stage_.kind == TensorKind::kForest) return NormalizeForest(facts_, schedule);
  if (!stage_.is_regular()) return {};
  const RegisterTile& registers = Nearest(schedule);
  schedule.vector_axis = registers.vector_axis;
  schedule.registers = registers.counts;
  schedule.dot = registers.dot;
  schedule.tile.resize(schedule.placement == Placement::kWhole ? facts_.rank : 0);
  for (int axis = 0; axis < schedule.tile.size(); ++axis) {
    int64_t& tile = schedule.tile[axis];
    if (tile < 0 || tile >= Cells(schedule, axis)) tile = 0;
  }
  NormalizeReduction(schedule);
  NormalizeOrder(schedule);
  return schedule;
}

void StageKnobs::NormalizeReduction(StageSchedule& schedule) const {
  schedule.unroll = std::clamp<int64_t>(schedule.unroll, 1, kMaxUnrolledPoints);
  const bool across = schedule.vector_axis >= facts_.rank;
  // Guards fold only where a window is unrolled whole.
  int64_t most_terms = kMaxUnrolledTerms * (facts_.conditions.empty() ? 1 : 2);
  if (!target_.has_fma) most_terms /= 2;  // Each takes more instructions.
  // A wide instruction takes several terms, and one that may overflow has two bodies.
  if (const DotInstruction* wide = facts_.WideDot(schedule)) {
    most_terms *= wide->expansion == DotExpansion::kBytePairs ? 2 : wide->depth;
  }
  const int64_t together = facts_.TermsTogether(schedule);
  while (schedule.unroll > together &&
         (schedule.unroll * Product(schedule.registers) > most_terms ||
          LiveRegisters(facts_, schedule, target_) > target_.vector_registers)) {
    schedule.unroll /= 2;
  }
  if (together > 1 && schedule.unroll < facts_.extents.back()) {
    schedule.unroll = std::min(RoundUp(schedule.unroll, together), facts_.extents.back());
  }
  const std::vector<int64_t> widths = facts_.Widths(schedule);
  schedule.unroll =
      Product({widths.begin() + facts_.rank, widths.end()}) / (across ? facts_.lanes : 1);

  schedule.reduction_block = NormalBlock(schedule);

  const bool constant = facts_.CanPackWeights(schedule.vector_axis);
  if (!facts_.PackableOperand(schedule.vector_axis)) schedule.packing = Packing::kNone;
  if (!schedule.dot.empty() && schedule.packing == Packing::kNone)
    schedule.packing = Packing::kTile;
  if (constant) schedule.packing = Packing::kWhole;
}

int64_t StageKnobs::NormalBlock(const StageSchedule& schedule) const {
  const int64_t wanted = schedule.reduction_block;
  if (id_ == nest_.graph.streamed) {
    // The shortest that holds all the keys is as good as any longer one.
    const int64_t keys = facts_.shape.back().range().max;
    const int64_t least = std::min(wanted > 0 ? wanted : kUsualKeyBlock, keys);
    return *std::lower_bound(kKeyBlocks.begin(), kKeyBlocks.end() - 1, least);
  }
  if (!facts_.contraction || schedule.vector_axis >= facts_.rank ||
      stage_.type != stage_.term.type() || wanted <= 0 || wanted >= facts_.extents[facts_.rank]) {
    return 0;
  }
  const int64_t block = RoundUp(wanted, facts_.Widths(schedule)[facts_.rank]);
  const bool fits = block < facts_.extents[facts_.rank] &&
                    facts_.shape[facts_.rank].range().max / block <= kMaxTermsOfProduct;
  return fits ? block : 0;
}

void StageKnobs::NormalizeOrder(StageSchedule& schedule) const {
  const int vector_axis = schedule.vector_axis;
  const bool is_output = vector_axis >= 0 && vector_axis < facts_.rank;
  const AxisSet batch = facts_.BatchAxes(vector_axis);
  bool rows_tiled = false;
  for (int axis = 0; axis < facts_.rank; ++axis) {
    if (axis == vector_axis || Has(batch, axis)) continue;
    rows_tiled = rows_tiled || (!schedule.tile.empty() && schedule.tile[axis] != 0);
  }
  schedule.vector_outer = schedule.vector_outer && is_output && facts_.RowsRepeat(schedule) &&
                          Cells(schedule, vector_axis) > 1;
  schedule.tiles_vector_outer =
      schedule.tiles_vector_outer && is_output && rows_tiled && schedule.tile[vector_axis] != 0;
  schedule.prefetch =
      schedule.prefetch && (facts_.StreamedCache(schedule) != nullptr ||
                            facts_.SweepsPanels(schedule) || facts_.SweepsRows(schedule));
}

std::vector<StageSchedule> StageKnobs::CacheTiles(const StageSchedule& schedule) const {
  std::vector<StageSchedule> tiles;
  for (int axis = 0; axis < schedule.tile.size(); ++axis) {
    const int64_t cells = Cells(schedule, axis);
    std::set<int64_t> sizes = {1, 2, 3, 4};
    for (int64_t parts = 1; parts < cells; parts *= 2) {
      sizes.insert({CeilDiv(cells, parts), CeilDiv(cells, 3 * parts)});
    }
    for (const int64_t size : sizes) {
      if (size > cells) break;
      tiles.emplace_back(schedule).tile[axis] = size;
      if (size == cells || schedule.tile[axis] != 0) continue;
      // Or in place of the other axes' tiles.
      StageSchedule& moved = tiles.emplace_back(schedule);
      moved.tile.assign(facts_.rank, 0);
      moved.tile[axis] = size;
    }
  }
  return tiles;
}

std::vector<StageSchedule> StageKnobs::Variations(const StageSchedule& schedule, Knob knob) const {
  if (stage_.kind == TensorKind::kForest)
    return ForestVariations(facts_, Normalize(schedule), knob);
  std::vector<StageSchedule> all;
  if (!stage_.is_regular()) return all;
  switch (knob) {
    case Knob::kRegisters:
      for (const RegisterTile& registers : register_tiles_) {
        StageSchedule& changed = all.emplace_back(schedule);
        changed.vector_axis = registers.vector_axis;
        changed.registers = registers.counts;
        changed.dot = registers.dot;
        // The same number of cache tiles as before.
        for (int axis = 0; axis < schedule.tile.size(); ++axis) {
          if (schedule.tile[axis] == 0) continue;
          const int64_t parts = CeilDiv(Cells(schedule, axis), schedule.tile[axis]);
          changed.tile[axis] = CeilDiv(Cells(changed, axis), parts);
        }
        // A register tile may win only with its window unrolled.
        if (facts_.axis_count() > facts_.rank + 1 && facts_.inner_points() <= kMaxUnrolledPoints) {
          all.emplace_back(StageSchedule(changed)).unroll = facts_.inner_points();
        }
      }
      break;
    case Knob::kUnroll: {
      for (const int64_t unroll : {1, 2, 4, 8}) {
        all.emplace_back(schedule).unroll = unroll * facts_.TermsTogether(schedule);
      }
      int64_t whole_axes = 1;
      for (int axis = facts_.axis_count() - 1; axis >= facts_.rank; --axis) {
        whole_axes *= facts_.extents[axis];
        if (whole_axes > kMaxUnrolledPoints) break;
        all.emplace_back(schedule).unroll = whole_axes;
      }
      break;
    }
    case Knob::kOrder:
      for (int bits = 0; bits < 8; ++bits) {
        StageSchedule& changed = all.emplace_back(schedule);
        changed.vector_outer = (bits & 1) != 0;
        changed.tiles_vector_outer = (bits & 2) != 0;
        changed.prefetch = (bits & 4) != 0;
      }
      break;
    case Knob::kTile:
      return CacheTiles(schedule);
    case Knob::kBlock:
      if (!facts_.contraction) break;
      if (id_ == nest_.graph.streamed) {
        for (const int64_t keys : kKeyBlocks) all.emplace_back(schedule).reduction_block = keys;
        break;
      }
      all.emplace_back(schedule).reduction_block = 0;
      for (const int64_t points : {128, 256, 384, 512, 768, 1024}) {
        const int64_t blocks = CeilDiv(std::max<int64_t>(facts_.inner_points(), 1), points);
        all.emplace_back(schedule).reduction_block = CeilDiv(facts_.extents[facts_.rank], blocks);
      }
      break;
    case Knob::kPacking:
      for (const Packing packing : {Packing::kWhole, Packing::kTile, Packing::kNone}) {
        all.emplace_back(schedule).packing = packing;
      }
  }
  return all;
}

std::vector<StageSchedule> StageKnobs::Alternatives(const StageSchedule& schedule,
                                                    Knob knob) const {
  std::vector<StageSchedule> alternatives;
  for (StageSchedule& variation : Variations(schedule, knob)) {
    StageSchedule normal = Normalize(std::move(variation));
    if (normal != schedule &&
        std::find(alternatives.begin(), alternatives.end(), normal) == alternatives.end()) {
      alternatives.push_back(std::move(normal));
    }
  }
  return alternatives;
}

}  // namespace hone
