#pragma once

#include <cmath>

#include "compiler/calibrate/probe.h"
#include "compiler/quantize/layers.h"

namespace hone {

// Finds the channels whose activations would use up the range of a byte and leave little of it to
// the others. It sees them through outputs that it adds to the graph.
class OutlierFinder {
 public:
  OutlierFinder(Graph& graph, std::span<const Layer> layers);

  // Takes the statistics off the end of one run's outputs, and counts them if `counts`.
  void Take(std::vector<TensorData>& outputs, bool counts);
  // Sets the channels, centres and scales.
  void Describe(size_t layer, v1::PrecisionMix::Layer& choice) const;

 private:
  struct Channel {
    double mean = 0;  // summed over the runs, as the next is
    double mean_square = 0;
    double least = INFINITY;
    double most = -INFINITY;
  };

  size_t own_outputs_;
  std::vector<std::vector<Channel>> channels_;  // by layer; empty where they cannot be seen
  int runs_ = 0;
};

}  // namespace hone
