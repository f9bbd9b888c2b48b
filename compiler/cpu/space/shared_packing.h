#pragma once

#include <functional>
#include <map>
#include <optional>

#include "compiler/cpu/space/knobs.h"

namespace hone {

// What all variants of a subgraph keep alike, so that a library holds its weights in few forms: one
// for a mixing algorithm, and one for the variants that do without it and for its fallback.
struct SharedPacking {
  // From the best seeds at the point that the subgraph is packed for. Nothing for one without
  // sizes, or without a product with weights. Thread-safe.
  static std::optional<SharedPacking> For(
      const Subgraph& subgraph, const Target& target, int threads,
      const std::function<std::vector<Schedule>(const Subgraph&)>& seeds_of);

  std::optional<Panel> PanelOf(Algorithm algorithm, TensorId id) const;

  std::map<Algorithm, std::map<TensorId, Panel>> panels;  // of the algorithms that may be used
};

}  // namespace hone
