#pragma once

#include "compiler/backend.h"
#include "compiler/gpu/target.h"

namespace hone::gpu {

inline constexpr int kFeatureVersion = 1001;  // apart from those of CPUs

std::unique_ptr<Space> SpaceOf(const Subgraph& subgraph, const Target& target);

}  // namespace hone::gpu
