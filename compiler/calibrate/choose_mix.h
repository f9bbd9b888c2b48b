#pragma once

#include "compiler/calibrate/gains.h"
#include "compiler/calibrate/probe.h"

namespace hone {

struct MixRequest {
  v1::Precision lowest = v1::PRECISION_INT4;
  bool has_bfloat16_dots = false;  // or else float16 is as fast, and more exact
  bool has_tensor_cores = false;   // which round the activations too
  std::optional<double> max_error;
  std::vector<SampleRequest> samples;  // at least two for a bound
  double seconds = 20;  // to spend on running them, though a few runs are made in any case
  Timers timers;
  std::function<bool()> interrupted;  // may be empty
};

// The fastest precisions for the layers of an optimised graph, within any bound. The samples run on
// this machine, and nothing of them or of the weights reaches the timers.
absl::StatusOr<v1::PrecisionMix> ChooseMix(Graph graph, const MixRequest& request);

}  // namespace hone
