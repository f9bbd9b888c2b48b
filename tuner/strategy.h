#pragma once

#include <cstdint>

namespace hone {

// How the search works. The defaults are the product; the rest lets benchmarks weigh each part.
struct Strategy {
  enum class Allocation : uint8_t { kByGain, kEven };

  Allocation allocation = Allocation::kByGain;
  bool early_stopping = true;
  int batch_size = 8;
};

}  // namespace hone
