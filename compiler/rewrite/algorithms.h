#pragma once

#include <optional>

#include "compiler/rewrite/stage_graph.h"

namespace hone {

// A rewrite of a subgraph into other stages that give the same result.
enum class Algorithm : uint8_t {
  kDirect,
  kIm2col,
  kWinograd2,
  kWinograd4,
  kStrassen,
  kStreaming,
  kSplit
};

// Whether each result gets the rounding error of the largest input near it. Such a kernel checks
// its data as it runs.
constexpr bool Mixes(Algorithm algorithm) {
  return algorithm == Algorithm::kWinograd2 || algorithm == Algorithm::kWinograd4 ||
         algorithm == Algorithm::kStrassen;
}

// Rewrites the first stage that the algorithm suits, or for kSplit each. Nothing if there is none.
std::optional<StageGraph> ApplyAlgorithm(const Subgraph& subgraph, Algorithm algorithm);

}  // namespace hone
