#include "report/rows.h"

#include <algorithm>

namespace hone {

std::string ExtentsIn(const std::string& label) {
  const size_t start = label.find(' ') + 1;
  return label.substr(start, label.find(" +") - start);
}

std::vector<std::pair<std::string, double>> ModuleTimes::Shares() const {
  constexpr double kLeastShare = 0.005;
  double total = 0;
  for (const auto& [module, seconds] : seconds_) total += seconds;
  std::vector<std::pair<std::string, double>> shares;
  for (const auto& [module, seconds] : seconds_) {
    if (seconds > kLeastShare * total) shares.emplace_back(module, seconds / total);
  }
  std::ranges::sort(shares, {}, [](const auto& entry) { return -entry.second; });
  if (shares.size() < 2) shares.clear();
  return shares;
}

}  // namespace hone
