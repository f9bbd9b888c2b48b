#pragma once

#include "tests/emulator/memory.h"

namespace hone::emulator {

struct Launch {
  const Kernel* kernel;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  std::vector<uint64_t> arguments;
};

// Each warp runs alone up to its next barrier, and a copy lands as late as it may. Throws the first
// fault. `counts` may be null.
void Run(const Launch& launch, const Allocations& allocations, bool finds_races, Counts* counts);

}  // namespace hone::emulator
