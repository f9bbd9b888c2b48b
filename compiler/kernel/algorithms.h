#pragma once

#include <optional>

#include "compiler/kernel/program.h"
#include "compiler/kernel/schedule.h"

namespace hone {

// Rewrites the first stage that the algorithm suits. Nothing if there is none.
std::optional<Program> ApplyAlgorithm(const Subgraph& subgraph, Algorithm algorithm);

}  // namespace hone
