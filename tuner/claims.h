#pragma once

#include <map>
#include <mutex>
#include <string>

namespace hone {

// Which tuning loop has candidates out for which subgraph. Thread-safe.
class Claims {
 public:
  // True if the key was free, or the owner's already.
  bool Claim(const std::string& key, const void* owner) {
    const std::lock_guard lock(mutex_);
    return owners_.emplace(key, owner).first->second == owner;
  }

  void Release(const std::string& key, const void* owner) {
    const std::lock_guard lock(mutex_);
    const auto found = owners_.find(key);
    if (found != owners_.end() && found->second == owner) owners_.erase(found);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, const void*> owners_;
};

}  // namespace hone
