#include "compiler/cpu/schedule/nest.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/integers.h"
#include "base/status_macros.h"
#include "compiler/cpu/schedule/forest_loops.h"
#include "compiler/cpu/schedule/sum_blocks.h"
#include "compiler/rewrite/algorithms.h"

namespace hone {
namespace {

// Far above what is worth trying; these only bound the time that compiling can take.
constexpr int64_t kMaxRegisterTile = 64;
constexpr int64_t kMaxUnroll = 64;
constexpr int64_t kMaxStreamedBlock = 4096;

absl::Status Misfit(const std::string& cause) {
  return absl::InvalidArgumentError("the schedule does not fit its subgraph: " + cause);
}

bool CanInline(const StageGraph& graph, TensorId id) {
  if (!graph.CanInline(id) || !graph.notes[id].registers.empty()) return false;
  // As a term, a product would be fused into the sum, while its other readers see it rounded.
  const Expr& value = graph.tensors[id].value;
  return value->op != Op::kMul || !IsFloat(value.type()) ||
         std::ranges::none_of(graph.order, [&](TensorId reader) {
           const Expr& term = graph.tensors[reader].term;
           return term && term->op == Op::kLoad && term->tensor == id;
         });
}

absl::Status CheckTiles(const StageFacts& facts, const StageSchedule& schedule) {
  const int vector_axis = schedule.vector_axis;
  if (vector_axis < -1 || (vector_axis >= facts.rank && vector_axis != facts.axis_count() - 1)) {
    return Misfit("no such vector axis");
  }
  const int tiled_axes = schedule.placement == Placement::kWhole ? facts.rank : 0;
  if (schedule.registers.size() != facts.rank || schedule.tile.size() != tiled_axes) {
    return Misfit("a tile has the wrong rank");
  }
  int64_t points = 1;
  for (int axis = 0; axis < facts.rank; ++axis) {
    const int64_t most =
        CeilDiv(facts.shape[axis].range().max, axis == vector_axis ? facts.lanes : 1);
    const int64_t count = schedule.registers[axis];
    if (count < 1 || count > std::min(most, kMaxRegisterTile / points)) {
      return Misfit("a register tile is out of range");
    }
    points *= count;
    if (axis < tiled_axes && (schedule.tile[axis] < 0 || schedule.tile[axis] > most)) {
      return Misfit("a cache tile is out of range");
    }
  }
  if (schedule.unroll < 1 || schedule.unroll > kMaxUnroll) return Misfit("unroll is out of range");
  return absl::OkStatus();
}

absl::Status CheckStage(const Nest& nest, const StageSchedules& schedules, TensorId id) {
  const Tensor& stage = nest.graph.tensors[id];
  const StageFacts& facts = nest.facts[id];
  const StageSchedule& schedule = schedules[id];
  if (stage.kind == TensorKind::kForest) {
    return ForestLoopsOf(schedule, facts.lanes) ? absl::OkStatus() : Misfit("it is not a forest's");
  }
  if (!stage.is_regular()) {
    return schedule == StageSchedule{} ? absl::OkStatus() : Misfit("this stage has no choices");
  }
  HONE_RETURN_IF_ERROR(CheckTiles(facts, schedule));
  if (id == nest.graph.streamed) {
    if (schedule.reduction_block < 1 || schedule.reduction_block > kMaxStreamedBlock) {
      return Misfit("streaming needs a block of keys");
    }
    // Otherwise, partial sums wait in the stage's own buffer.
  } else if (schedule.reduction_block != 0 &&
             (facts.axis_count() == facts.rank || schedule.vector_axis >= facts.rank ||
              stage.type != stage.term.type() || schedule.reduction_block < 0 ||
              schedule.reduction_block >= facts.extents[facts.rank] ||
              facts.shape[facts.rank].range().max / schedule.reduction_block >
                  (facts.contraction ? kMaxTermsOfProduct : kMaxTermsOfSum) ||
              schedule.reduction_block % facts.Widths(schedule)[facts.rank] != 0)) {
    return Misfit("the reduction cannot be cut into such blocks");
  }
  if (!schedule.dot.empty()) {
    if (facts.WideDot(schedule) == nullptr || !facts.TakesWideDots(schedule.vector_axis) ||
        schedule.packing == Packing::kNone) {
      return Misfit("the dot instruction does not apply");
    }
    const int64_t terms = facts.Widths(schedule).back();
    if (terms < facts.extents.back() && terms % facts.TermsTogether(schedule) != 0) {
      return Misfit("unroll is no multiple of the dot instruction's terms");
    }
  }
  if (schedule.packing == Packing::kNone) return absl::OkStatus();
  const std::optional<int> operand = facts.PackableOperand(schedule.vector_axis);
  if (!operand) return Misfit("there is nothing to pack");
  for (const StageFacts::Access& access : facts.accesses) {
    if (access.operand == operand && schedule.packing == Packing::kWhole &&
        schedules[access.tensor].placement == Placement::kTile) {
      return Misfit("a tile cannot be packed whole");
    }
  }
  return absl::OkStatus();
}

// What carries totals must run in the loop over the keys, and the scores must never be whole.
absl::Status CheckStreaming(const Nest& nest, const StageSchedules& schedules) {
  const StageGraph& graph = nest.graph;
  const Expr& reach = graph.notes[graph.streamed].reach;
  for (const TensorId id : graph.order) {
    const bool is_whole = schedules[id].placement == Placement::kWhole;
    const bool fits = id == graph.streamed || (reach && id == reach->tensor)
                          ? is_whole
                          : !is_whole || !(graph.notes[id].holds_scores || graph.notes[id].rescale);
    if (!fits) return Misfit("a streamed stage is out of place");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Nest> Nest::Create(const Subgraph& subgraph, const Schedule& schedule,
                                  const Target& target) {
  std::optional<StageGraph> graph = ApplyAlgorithm(subgraph, schedule.algorithm);
  if (!graph) return Misfit("the algorithm does not apply");
  if (graph->order.size() != schedule.stages.size()) return Misfit("wrong number of stages");
  Nest nest{.graph = *graph, .scheduled = graph->order};
  for (size_t i = 0; i < schedule.stages.size(); ++i) {
    if (schedule.stages[i].placement != Placement::kInline) continue;
    if (!CanInline(nest.graph, nest.scheduled[i])) return Misfit("a stage cannot be inlined");
    nest.graph.Inline(nest.scheduled[i]);
  }
  nest.facts.resize(nest.graph.tensors.size());
  for (const TensorId id : nest.graph.order) nest.facts[id] = FactsOf(nest.graph, id, target);
  for (const Tensor& tensor : nest.graph.tensors) {
    double& elements = nest.elements.emplace_back(1);
    for (const Index& extent : tensor.shape)
      elements *= static_cast<double>(nest.graph.AtPoint(extent));
  }
  return nest;
}

StageSchedules ByTensor(const Nest& nest, const Schedule& schedule) {
  StageSchedules schedules(nest.graph.tensors.size());
  for (size_t i = 0; i < nest.scheduled.size(); ++i) {
    schedules[nest.scheduled[i]] = schedule.stages[i];
  }
  return schedules;
}

absl::StatusOr<std::vector<StepStages>> StepsOf(const Nest& nest, const StageSchedules& schedules) {
  const StageGraph& graph = nest.graph;
  if (schedules[graph.order.back()].placement != Placement::kWhole) {
    return Misfit("the result must be whole");
  }
  std::vector<StepStages> steps;
  std::vector<int> step_of(graph.tensors.size(), -1);
  for (size_t i = graph.order.size(); i-- > 0;) {
    const TensorId id = graph.order[i];
    if (schedules[id].placement == Placement::kWhole) {
      step_of[id] = static_cast<int>(steps.size());
      steps.emplace_back();
    }
    if (step_of[id] < 0) continue;  // nothing reads it
    steps[step_of[id]].push_back(id);
    for (const StageFacts::Access& access : nest.facts[id].accesses) {
      if (schedules[access.tensor].placement != Placement::kTile) continue;
      int& step = step_of[access.tensor];
      if ((step >= 0 && step != step_of[id]) || !graph.tensors[id].is_regular()) {
        return Misfit("a tile stage must feed one tiled stage");
      }
      step = step_of[id];
    }
  }
  std::reverse(steps.begin(), steps.end());
  for (StepStages& step : steps) std::reverse(step.begin(), step.end());
  return steps;
}

absl::Status CheckSchedule(const Nest& nest, const StageSchedules& schedules) {
  for (const TensorId id : nest.graph.order) {
    HONE_RETURN_IF_ERROR(CheckStage(nest, schedules, id));
  }
  if (nest.graph.streamed >= 0) HONE_RETURN_IF_ERROR(CheckStreaming(nest, schedules));
  return StepsOf(nest, schedules).status();
}

KeyBlocks KeyBlocksOf(const Nest& nest, const StageSchedules& schedules) {
  int64_t grain = 1;
  // Blocks that cut register tiles of the scores would have some computed twice.
  int64_t unit = 1;
  for (const TensorId id : nest.graph.order) {
    const StageNote& note = nest.graph.notes[id];
    if (!note.rescale && !note.holds_scores) continue;
    const int axis = nest.facts[id].rank - (note.rescale ? 0 : 1);
    const int64_t width = nest.facts[id].Widths(schedules[id])[axis];
    unit = std::lcm(unit, width);
    if (note.rescale) grain = std::lcm(grain, width);
  }
  return {RoundUp(schedules[nest.graph.streamed].reduction_block, unit), grain};
}

}  // namespace hone
