#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/kernel/schedule.h"

namespace hone {

// How the search works. The defaults are the product; the rest lets benchmarks weigh each part.
struct Strategy {
  enum class Allocation : uint8_t { kByGain, kEven };

  Allocation allocation = Allocation::kByGain;
  bool early_stopping = true;
  int batch_size = 8;
  // If set, gives by subgraph key the only schedules to search, as when timings are replayed.
  std::function<std::vector<Schedule>(const std::string& key)> table;
};

}  // namespace hone
