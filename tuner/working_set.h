#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/cache.h"

namespace hone {

// Bounds the memory of a search, however long it runs: most of its trials stay only in the cache.
class WorkingSet {
 public:
  // It keeps about `size` trials; by default, all.
  explicit WorkingSet(size_t size = SIZE_MAX / 2) : size_(size) {}

  // If the state has too many trials, drops all but the fastest, the newest, each that was once the
  // fastest, and the pinned. Says whether it did.
  bool Trim(SearchState& state, const std::function<bool(const std::string&)>& is_pinned);

  // True for each schedule that was dropped. By mistake it is also true for a few others: one in a
  // million after 2,000 were dropped, and one in a hundred after 25,000.
  bool Dropped(const std::string& schedule) const;

 private:
  size_t size_;
  std::vector<bool> filter_;  // Bloom's; empty until the first drop
};

}  // namespace hone
