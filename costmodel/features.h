#pragma once

#include <array>
#include <string>
#include <vector>

#include "compiler/kernel/space.h"

namespace hone {

// A saved model fits one version only. Raise it with any change to what a feature means.
inline constexpr int kFeatureVersion = 2;
inline constexpr int kFeatureCount = 85;

// A scheduled subgraph, described relative to its device.
struct Features {
  float prior = 0;  // the logarithm of the machine model's cycles
  std::array<float, kFeatureCount> values{};

  friend auto operator<=>(const Features&, const Features&) = default;
};

std::vector<std::string> FeatureNames();

// A subgraph's schedules on one device, with their features. Use it from one thread at a time.
class DescribedSpace : public ScheduleSpace {
 public:
  DescribedSpace(const Subgraph& subgraph, const Target& target, int threads);

  // The schedule must be valid. Nothing is lowered.
  Features FeaturesOf(const Schedule& schedule) const;
  const Workload& workload() const { return workload_; }

 private:
  Workload workload_;
  Target target_;
  int threads_;
};

}  // namespace hone
