#include "compiler/graph/weight_range.h"

#include <array>
#include <cstring>
#include <numeric>

namespace hone {

bool HasExtremeWeights(const Tensor& constant) {
  // As powers of two.
  constexpr int kMostAboveUsual = 14;
  constexpr int kMostFromOne = 40;
  constexpr int kExponentOfOne = 127;
  if (constant.type != DType::kFloat32) return false;

  std::array<int64_t, 256> counts{};  // by exponent
  for (size_t at = 0; at < constant.data.size(); at += sizeof(float)) {
    uint32_t bits = 0;
    std::memcpy(&bits, constant.data.data() + at, sizeof(bits));
    ++counts[bits >> 23 & 0xff];
  }
  int largest = static_cast<int>(counts.size()) - 1;
  while (largest > 0 && counts[largest] == 0) --largest;
  if (largest == 0) return false;
  // The upper quartile without the zeros, since dead channels may make up much of the rest.
  int64_t above = std::accumulate(counts.begin() + 1, counts.end(), int64_t{0}) / 4;
  int usual = largest;
  for (; counts[usual] <= above; --usual) above -= counts[usual];
  return largest - usual > kMostAboveUsual || largest > kExponentOfOne + kMostFromOne ||
         usual < kExponentOfOne - kMostFromOne;
}

}  // namespace hone
