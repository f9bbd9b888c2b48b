#include "compiler/cpu/lower/range_check.h"

#include <algorithm>

namespace hone {
namespace {

// For the stage that finds the largest magnitude at each position.
StageSchedule ScheduleOfPeaks(const StageFacts& facts) {
  StageSchedule schedule{.placement = Placement::kTile,
                         .vector_axis = facts.axis_count() - 1,
                         .registers = std::vector<int64_t>(facts.rank, 1),
                         .unroll = 2};
  schedule.registers.back() = 2;
  return schedule;
}

}  // namespace

void ScheduleChecks(Nest& nest, StageSchedules& schedules, const Target& target) {
  StageGraph& graph = nest.graph;
  for (const TensorId id : std::vector(graph.order)) {
    const Expr condition = graph.notes[id].precondition;
    if (!condition) continue;
    const TensorId check = condition->tensor;
    const TensorId peaks = graph.tensors[check].Loads().front()->tensor;
    graph.order.insert(std::ranges::find(graph.order, id), {peaks, check});
    nest.facts[peaks] = FactsOf(graph, peaks, target);
    nest.facts[check] = FactsOf(graph, check, target);
    schedules[peaks] = ScheduleOfPeaks(nest.facts[peaks]);
    schedules[check] = {.placement = Placement::kTile,
                        .registers = std::vector<int64_t>(nest.facts[check].rank, 1)};
    // As if it read the check, so that each of its tiles computes the part that it needs.
    nest.facts[id].accesses.push_back({.tensor = check,
                                       .indices = condition->indices,
                                       .spread = std::vector<int64_t>(condition->indices.size())});
  }
}

}  // namespace hone
