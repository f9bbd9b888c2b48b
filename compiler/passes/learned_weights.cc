#include "compiler/passes/learned_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "absl/container/flat_hash_set.h"

namespace hone {
namespace {

// As powers of two.
constexpr int kMostAboveUsual = 14;
constexpr int kMostFromOne = 20;
constexpr int kFixedPointBits = 10;
constexpr int kExponentOfOne = 127;

constexpr int64_t kManyValues = 64;
constexpr int64_t kRarestSign = 10;  // one in so many

// The data of a model's file may have any alignment.
float ElementOf(const Tensor& constant, int64_t position) {
  float value = 0;
  std::memcpy(&value, constant.data.data() + position * sizeof value, sizeof value);
  return value;
}

bool HasManyValues(const Tensor& constant, int64_t count) {
  const int64_t enough = std::min(kManyValues, count / 2 + 1);
  absl::flat_hash_set<float> seen;
  for (int64_t i = 0; i < count && seen.size() < enough; ++i) seen.insert(ElementOf(constant, i));
  return seen.size() == enough;
}

// Whether some of these elements are not zero, and all are multiples of the unit.
bool AreMultiples(const Tensor& constant, int64_t begin, int64_t end, double unit) {
  bool any = false;
  for (int64_t i = begin; i < end; ++i) {
    const double multiple = ElementOf(constant, i) / unit;
    if (multiple != std::floor(multiple)) return false;
    any = any || multiple != 0;
  }
  return any;
}

}  // namespace

bool LooksLearned(const Tensor& constant) {
  if (constant.kind != TensorKind::kConstant || constant.type != DType::kFloat32) return false;
  const int64_t count = constant.elements();
  std::array<int64_t, 256> by_exponent{};
  int64_t positive = 0;
  int64_t negative = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float value = ElementOf(constant, i);
    ++by_exponent[std::bit_cast<uint32_t>(value) >> 23 & 0xff];
    positive += value > 0 ? 1 : 0;
    negative += value < 0 ? 1 : 0;
  }
  const int64_t nonzero = positive + negative;
  if (2 * nonzero <= count || kRarestSign * std::min(positive, negative) < nonzero) return false;

  int largest = static_cast<int>(by_exponent.size()) - 1;
  while (by_exponent[largest] == 0) --largest;
  // The upper quartile, since dead channels may make up much of the rest.
  int64_t above = std::accumulate(by_exponent.begin() + 1, by_exponent.end(), int64_t{0}) / 4;
  int usual = largest;
  for (; by_exponent[usual] <= above; --usual) above -= by_exponent[usual];
  if (largest - usual > kMostAboveUsual || std::abs(largest - kExponentOfOne) > kMostFromOne) {
    return false;
  }

  const double fixed_point = std::ldexp(1.0, largest - kExponentOfOne - kFixedPointBits);
  if (!HasManyValues(constant, count) || AreMultiples(constant, 0, count, fixed_point))
    return false;
  // One filter that counts may stand among learned ones.
  const int64_t filter = constant.rank() > 2 ? count / constant.shape[0].value() : count;
  for (int64_t first = 0; first < count; first += filter) {
    if (AreMultiples(constant, first, first + filter, 1)) return false;
  }
  return true;
}

}  // namespace hone
