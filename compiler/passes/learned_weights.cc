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
constexpr int64_t kSparsest = 4;     // at least one in so many of a slice's weights is not zero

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

bool AreMultiples(const Tensor& constant, double unit) {
  for (int64_t i = 0, count = constant.elements(); i < count; ++i) {
    const double multiple = ElementOf(constant, i) / unit;
    if (multiple != std::floor(multiple)) return false;
  }
  return true;
}

// The weights of one filter, of one input channel or at one tap.
struct Slice {
  int64_t count = 0;
  int64_t nonzero = 0;
  float magnitude = 0;  // of the last
  bool varies = false;
  bool has_fractions = false;

  void Add(float value) {
    ++count;
    if (value == 0) return;
    varies |= nonzero++ > 0 && std::abs(value) != magnitude;
    has_fractions |= value != std::floor(value);
    magnitude = std::abs(value);
  }
  bool LooksLearned() const { return kSparsest * nonzero >= count && varies && has_fractions; }
};

// Whether a designed filter, channel or tap hides among learned ones. The first two axes are
// filters and channels, in either order. Training may leave a whole one dead, but no single kernel.
bool HasDesignedParts(const Tensor& constant) {
  const int64_t columns = constant.shape[1].value();
  const int64_t kernels = constant.shape[0].value() * columns;
  std::vector<Slice> by_row(kernels / columns);
  std::vector<Slice> by_column(columns);
  std::vector<Slice> by_tap(constant.elements() / kernels);
  int64_t live_kernels = 0;
  for (int64_t kernel = 0, position = 0; kernel < kernels; ++kernel) {
    Slice& row = by_row[kernel / columns];
    Slice& column = by_column[kernel % columns];
    const int64_t before = row.nonzero;
    for (Slice& tap : by_tap) {
      const float value = ElementOf(constant, position++);
      for (Slice* slice : {&row, &column, &tap}) slice->Add(value);
    }
    live_kernels += row.nonzero > before ? 1 : 0;
  }
  for (std::vector<Slice>* slices : {&by_row, &by_column}) {
    std::erase_if(*slices, [](const Slice& slice) { return slice.nonzero == 0; });
  }
  return live_kernels < std::ssize(by_row) * std::ssize(by_column) ||
         !std::ranges::all_of(by_row, &Slice::LooksLearned) ||
         !std::ranges::all_of(by_column, &Slice::LooksLearned) ||
         !std::ranges::all_of(by_tap, &Slice::LooksLearned);
}

// Whether a row or a column of a matrix picks a few inputs, as one that passes a feature on does.
bool HasSparseLines(const Tensor& constant) {
  const int64_t rows = constant.shape[0].value();
  const int64_t columns = constant.elements() / rows;
  const auto is_sparse = [](int64_t nonzero, int64_t count) {
    return nonzero > 0 && kSparsest * nonzero < count;
  };
  std::vector<int64_t> by_column(columns);
  for (int64_t row = 0; row < rows; ++row) {
    int64_t in_row = 0;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t nonzero = ElementOf(constant, row * columns + column) != 0 ? 1 : 0;
      in_row += nonzero;
      by_column[column] += nonzero;
    }
    if (is_sparse(in_row, columns)) return true;
  }
  return std::ranges::any_of(by_column, [&](int64_t nonzero) { return is_sparse(nonzero, rows); });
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
  const bool has_taps =
      constant.rank() > 2 && count > (constant.shape[0] * constant.shape[1]).value();
  return HasManyValues(constant, count) && !AreMultiples(constant, std::min(fixed_point, 1.0)) &&
         !(has_taps ? HasDesignedParts(constant) : nonzero < count && HasSparseLines(constant));
}

}  // namespace hone
