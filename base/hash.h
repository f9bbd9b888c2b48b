#pragma once

#include <cstdint>

namespace hone {

// Unlike absl::Hash, the same in every process, so it may decide an order.
constexpr uint64_t MixHash(uint64_t seed, uint64_t value) {
  uint64_t mixed = (seed ^ (seed >> 29)) * 0x9e3779b97f4a7c15 + value + 1;
  mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93;
  return mixed ^ (mixed >> 32);
}

}  // namespace hone
