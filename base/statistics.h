#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/check.h"

namespace hone {

// Interpolates between the two nearest values. `share` is from 0 to 1.
inline double Quantile(std::vector<double> values, double share) {
  HONE_CHECK(!values.empty());
  std::sort(values.begin(), values.end());
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return std::lerp(values[below], values[above], position - static_cast<double>(below));
}

inline double Median(std::vector<double> values) { return Quantile(std::move(values), 0.5); }

// The standard error of the median, from the interquartile range, so that outliers do not count.
inline double ErrorOfMedian(const std::vector<double>& values) {
  const double deviation = (Quantile(values, 0.75) - Quantile(values, 0.25)) / 1.349;
  return 1.253 * deviation / std::sqrt(static_cast<double>(values.size()));
}

}  // namespace hone
