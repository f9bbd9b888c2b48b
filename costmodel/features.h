#pragma once

#include <array>
#include <string>
#include <vector>

#include "compiler/cpu/space/space.h"

namespace hone {

// A saved model fits one version only. Raise it with any change to what a feature means, and make
// the pretrained model anew.
inline constexpr int kFeatureVersion = 4;
inline constexpr int kFeatureCount = 46;

// A scheduled subgraph, described relative to its device.
struct Features {
  struct Stage {
    int position = 0;  // in the schedule
    float share = 1;   // of the machine model's cycles
    std::array<float, kFeatureCount> values{};
  };

  float prior = 0;            // the logarithm of the machine model's cycles
  std::vector<Stage> stages;  // the costliest, with shares that add up to 1
};

std::vector<std::string> FeatureNames();

// A subgraph's schedules on one device, with their features. Use it from one thread at a time.
class DescribedSpace : public ScheduleSpace {
 public:
  DescribedSpace(const Subgraph& subgraph, const Target& target, int threads);

  // The schedule must be valid. Nothing is lowered.
  Features FeaturesOf(const Schedule& schedule) const;
  const Workload& workload() const { return workload_; }
  const Target& target() const { return target_; }

 private:
  Workload workload_;
  Target target_;
  int threads_;
};

}  // namespace hone
