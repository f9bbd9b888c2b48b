#pragma once

#include <algorithm>
#include <cstdint>

namespace hone {

// All take a positive divisor and any dividend.
constexpr int64_t FloorDiv(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t FloorMod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// For bounds, so that an absurd size has a large one, not a wrong one.
constexpr int64_t Saturate(__int128 value) {
  constexpr int64_t kLimit = int64_t{1} << 62;
  return static_cast<int64_t>(std::clamp<__int128>(value, -kLimit, kLimit));
}

}  // namespace hone
