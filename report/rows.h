// What the tables of subgraphs share, on a terminal and in a page.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace hone {

// The extents in a subgraph's label: "128x768 over 768" of "contract 128x768 over 768 +2".
std::string ExtentsIn(const std::string& label);

// Adds up the subgraphs' times by the model's own modules.
class ModuleTimes {
 public:
  // `calls` counts the subgraph's calls by module, and they share the seconds equally.
  template <typename Counts>
  void Add(const Counts& calls, double seconds) {
    double total = 0;
    for (const auto& entry : calls) total += entry.second;
    for (const auto& entry : calls) seconds_[entry.first] += seconds * entry.second / total;
  }

  // Shares of the total, largest first, without the negligible. Empty unless there are several.
  std::vector<std::pair<std::string, double>> Shares() const;

 private:
  std::map<std::string, double> seconds_;
};

}  // namespace hone
