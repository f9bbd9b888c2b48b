#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace hone {

// Stages in order. Only the last is read from outside.
using Group = std::vector<TensorId>;

// Groups the stages that may gain from being computed tile by tile together. Whether they are is
// the schedule's choice, so a group is never slower than its stages would be alone. The groups
// come in an order in which they can run.
std::vector<Group> Partition(const Graph& graph);

// Whether the stage slides a window over each channel alone: a depthwise convolution or a pool.
bool IsStencil(const Graph& graph, const Tensor& stage);

// One group for each stage.
std::vector<Group> SingleStages(const Graph& graph);

}  // namespace hone
