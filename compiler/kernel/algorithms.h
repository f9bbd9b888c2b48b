#pragma once

#include <optional>

#include "compiler/kernel/program.h"
#include "compiler/kernel/schedule.h"

namespace hone {

inline constexpr int kPairPeriods[] = {4, 3};

// Rewrites the first stage that the algorithm suits, and then the first that pairing does, if it is
// asked for. Nothing if there is none.
std::optional<Program> ApplyAlgorithm(const Subgraph& subgraph, Algorithm algorithm,
                                      int pair_period);

}  // namespace hone
