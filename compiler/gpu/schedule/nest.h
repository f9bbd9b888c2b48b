#pragma once

#include "compiler/gpu/schedule/patterns.h"
#include "compiler/gpu/schedule/schedule.h"
#include "compiler/gpu/target.h"

namespace hone::gpu {

// A stage that is written to memory, and the ways in which it could be computed.
struct Launch {
  TensorId id;
  std::vector<TensorId> fused;
  std::optional<ProductForm> product;
  std::optional<RowForm> rows;
  std::optional<AttentionForm> attention;
  int64_t widest_vector = 1;  // that divides its count of elements at all sizes
};

// A subgraph once a schedule has said which stages are inlined or fused.
struct Nest {
  // Reads nothing else of the schedule.
  static absl::StatusOr<Nest> Create(const Subgraph& subgraph, const Schedule& schedule);

  // The place of a stage in a schedule.
  int NumberOf(TensorId id) const { return id - graph.operand_count; }

  StageGraph graph;
  std::vector<Launch> launches;
};

// With the rounding that the target's tensor cores imply. It holds for every schedule.
Subgraph AsComputed(Subgraph subgraph, const Target& target);

// What one block takes.
struct Footprint {
  int threads = 0;
  int64_t shared_bytes = 0;
  int registers = 0;  // of a thread, roughly
};

// Nothing if the schedule does not fit the launch or the target.
std::optional<Footprint> FootprintOf(const Nest& nest, const Launch& launch,
                                     const StageSchedule& schedule, const Target& target);
absl::Status CheckLaunches(const Nest& nest, const Schedule& schedule, const Target& target);

// Of attention: the terms of a tile of queries or keys, and the columns that a block computes.
int HeadDepth(const AttentionForm& form);
int ColumnsOfBlock(const AttentionForm& form, const StageSchedule& schedule);

}  // namespace hone::gpu
