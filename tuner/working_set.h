#pragma once

#include <functional>
#include <string>

#include "absl/container/flat_hash_set.h"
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

  bool Dropped(const std::string& schedule) const {
    return dropped_.contains(std::hash<std::string>()(schedule));
  }

 private:
  size_t size_;
  absl::flat_hash_set<size_t> dropped_;  // by hash
};

}  // namespace hone
