#pragma once

#include <functional>
#include <map>
#include <optional>

#include "compiler/cpu/space/knobs.h"

namespace hone {

// What all variants of a subgraph keep alike, so that a library holds its weights once.
struct SharedPacking {
  // That of the default schedule at the point that the subgraph is packed for. Nothing for one
  // without sizes, or without a product with weights. Thread-safe.
  static std::optional<SharedPacking> For(
      const Subgraph& subgraph, const Target& target, int threads,
      const std::function<Schedule(const Subgraph&)>& default_of);

  std::optional<Panel> PanelOf(TensorId id) const;

  Algorithm algorithm = Algorithm::kDirect;
  std::map<TensorId, Panel> panels;
};

}  // namespace hone
