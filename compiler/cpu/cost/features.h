#pragma once

#include <string>
#include <vector>

#include "compiler/backend.h"
#include "compiler/cpu/cost/estimate.h"
#include "compiler/cpu/target.h"

namespace hone {

// A schedule with all that describes it.
struct Subject {
  const Schedule& schedule;
  const Estimate& estimate;
  const Workload& work;
  const Target& target;
  int threads;
};

// Of the costliest stages, relative to the device: bytes over cache sizes, for instance.
Features CpuFeatures(const Subject& subject);
std::vector<std::string> FeatureNames();

// With the trees that `bench/search/run pretrain` makes.
FeatureSet CpuFeatureSet(const Target& target);

}  // namespace hone
