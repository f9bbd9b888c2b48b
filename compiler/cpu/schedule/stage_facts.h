#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "compiler/cpu/schedule/schedule.h"
#include "compiler/cpu/target.h"
#include "compiler/rewrite/stage_graph.h"

namespace hone {

// What scheduling needs to know of a stage's expressions, whatever its schedule.
struct StageFacts {
  static constexpr int64_t kIrregular = std::numeric_limits<int64_t>::max();

  // Loads of one tensor whose subscripts differ by constants.
  struct Access {
    TensorId tensor;
    Indices indices;               // the lowest of each subscript
    std::vector<int64_t> spread;   // how far above it the others go; kIrregular if gathered
    std::vector<int64_t> strides;  // of the address at the point, by axis; may be kIrregular
    AxisSet axes = 0;
    int count = 1;
    bool in_term = false;
    bool slides_irregularly = false;  // at any sizes
    int operand = -1;                 // of a contraction; -1 for any other load
    bool is_extra_weight = false;     // packed into the same copy as an earlier access
    bool is_cache = false;            // as in StageNote
  };

  // Arithmetic that is repeated for each point of some axes.
  struct Work {
    AxisSet axes;
    double operations;
  };

  Shape shape;  // of the axes, then the inner axes
  // The same at the subgraph's point. Schedules are chosen for these, and work for any.
  std::vector<int64_t> extents;
  int rank = 0;
  int lanes = 1;
  std::optional<Contraction> contraction;
  std::optional<DotInstruction> dot;      // for any sum of products, squares included
  std::vector<DotInstruction> wide_dots;  // that a schedule may choose instead
  std::vector<Access> accesses;
  std::vector<Work> term_work;  // with the step that accumulates
  std::vector<Work> value_work;
  Indices conditions;  // of its guards

  int axis_count() const { return static_cast<int>(extents.size()); }
  int64_t inner_points() const;
  // The operand of a contraction that packing would copy, and whether that is a constant.
  std::optional<int> PackableOperand(int vector_axis) const;
  bool CanPackWeights(int vector_axis) const;
  // The one that the schedule does pack.
  std::optional<int> PackedOperand(const StageSchedule& schedule) const;
  // The cache that a product reads in place, so that it can fetch the next block of keys ahead.
  const Access* StreamedCache(const StageSchedule& schedule) const;
  // Of such a cache: the axis that reaches farthest, and whether one step of it is a whole block.
  std::pair<int, bool> KeyAxis(const Access& cache) const;
  // Whether several register tiles share the vectors of an operand.
  bool RowsRepeat(const StageSchedule& schedule) const;
  // Whether a product goes through whole rows in order, so that it can fetch the next ones ahead.
  bool SweepsRows(const StageSchedule& schedule) const;
  // Whether such a product reads all of each row of this access.
  bool ReadsWholeRows(const Access& access) const;
  // Whether the next panel of weights is the next one that a product needs.
  bool SweepsPanels(const StageSchedule& schedule) const;
  // Whether wide dot instructions can be used with this vector axis.
  bool TakesWideDots(int vector_axis) const;
  // The one that the schedule names, or null.
  const DotInstruction* WideDot(const StageSchedule& schedule) const;
  // The terms that the innermost body must take together, unless the axis ends first.
  int64_t TermsTogether(const StageSchedule& schedule) const;
  // By axis, the elements that the innermost body handles at once.
  std::vector<int64_t> Widths(const StageSchedule& schedule) const;
  // By output axis, the elements in a cache tile.
  std::vector<int64_t> TileSizes(const StageSchedule& schedule) const;
  // The output axes that are neither the vector axis nor rows that share its vectors.
  AxisSet BatchAxes(int vector_axis) const;
  // The output axes from outermost to innermost.
  std::vector<int> LoopOrder(int vector_axis, bool vector_outer) const;
};

StageFacts FactsOf(const StageGraph& graph, TensorId id, const Target& target);

}  // namespace hone
