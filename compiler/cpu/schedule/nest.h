#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cpu/schedule/stage_facts.h"

namespace hone {

// The stages that run under a schedule: a graph after its algorithm and inlining. Schedules that
// differ only in their tiles share one.
struct Nest {
  StageGraph graph;
  std::vector<TensorId> scheduled;  // the tensor that each stage of a schedule is for
  std::vector<StageFacts> facts;    // by tensor
  std::vector<double> elements;     // by tensor, at the subgraph's point

  // Uses only the schedule's algorithm and which stages it inlines.
  static absl::StatusOr<Nest> Create(const Subgraph& subgraph, const Schedule& schedule,
                                     const Target& target);
};

using StageSchedules = std::vector<StageSchedule>;  // by tensor
StageSchedules ByTensor(const Nest& nest, const Schedule& schedule);

// One parallel loop: the stages computed for each cache tile, and last the stage that is tiled.
using StepStages = std::vector<TensorId>;
// InvalidArgument if a tile stage feeds more than one step.
absl::StatusOr<std::vector<StepStages>> StepsOf(const Nest& nest, const StageSchedules& schedules);

// Whether all of the schedule's choices can be lowered.
absl::Status CheckSchedule(const Nest& nest, const StageSchedules& schedules);

// How a streaming schedule cuts its keys.
struct KeyBlocks {
  int64_t length;
  int64_t grain;  // at whose multiples each reduction over the keys can stop
};
KeyBlocks KeyBlocksOf(const Nest& nest, const StageSchedules& schedules);

}  // namespace hone
