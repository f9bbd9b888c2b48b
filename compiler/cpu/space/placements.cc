#include "compiler/cpu/space/placements.h"

#include <algorithm>

#include "compiler/ir/op_info.h"

namespace hone {

std::vector<Schedule> StartingPlacements(const StageGraph& graph) {
  const size_t count = graph.order.size();
  const auto is_heavy = [&](size_t stage) {
    const TensorId id = graph.order[stage];
    const bool is_part = id > graph.order.back() && graph.tensors[id].kind == TensorKind::kReduce;
    return graph.tensors[id].is_contraction() || is_part || !graph.notes[id].registers.empty();
  };
  const auto is_cheap = [&](size_t stage) {
    const Tensor& tensor = graph.tensors[graph.order[stage]];
    // Inlining the copy that im2col makes would undo it.
    const bool is_added = graph.order[stage] > graph.order.back();
    return tensor.kind == TensorKind::kMap && CountArithmetic(tensor.value) <= 1 && !is_added;
  };

  const Expr reach = graph.streamed < 0 ? Expr() : graph.notes[graph.streamed].reach;
  std::vector<Schedule> all;
  const auto add = [&](const auto& placement_of) {
    Schedule schedule{.stages = std::vector<StageSchedule>(count)};
    for (size_t stage = 0; stage + 1 < count; ++stage) {
      const TensorId id = graph.order[stage];
      const bool is_step = id == graph.streamed || (reach && id == reach->tensor);
      schedule.stages[stage].placement = is_step ? Placement::kWhole : placement_of(stage);
    }
    if (std::find(all.begin(), all.end(), schedule) == all.end()) all.push_back(schedule);
  };
  // Heavy stages before the cut are steps of their own; the rest go by tiles.
  for (size_t cut = 0; cut < count; ++cut) {
    for (const bool inlines : {false, true}) {
      add([&](size_t stage) {
        if (inlines && is_cheap(stage)) return Placement::kInline;
        return stage < cut && is_heavy(stage) ? Placement::kWhole : Placement::kTile;
      });
    }
  }
  add([](size_t) { return Placement::kWhole; });
  return all;
}

}  // namespace hone
