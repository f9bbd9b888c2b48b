#pragma once

#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/quantize/layers.h"
#include "hone/v1/plan.pb.h"

namespace hone {

// By task of the plan, which the graph has under this mix, the time of one call in any one unit.
using PlanTimer =
    std::function<absl::StatusOr<std::vector<double>>(const v1::Plan&, const v1::PrecisionMix&)>;

struct Timers {
  PlanTimer predict;
  PlanTimer measure;  // may be empty
};

// A precision for a layer.
struct Option {
  v1::Precision precision = v1::PRECISION_FP32;
  double time = 0;  // in a request
  std::optional<double> error;
};

// By layer: as it is, and then each of these precisions that is faster than all before it.
absl::StatusOr<std::vector<std::vector<Option>>> FasterOptions(
    const Graph& graph, std::span<const Layer> layers, std::span<const v1::Precision> precisions,
    const Timers& timers);

}  // namespace hone
