#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>

namespace hone {

// Which tuning loop may send out candidates for which subgraph. Loops that want the same one take
// turns. Thread-safe.
class Claims {
 public:
  using Clock = std::chrono::steady_clock;

  // Ask before each batch. A holder is refused once its turn is over and another is asking, and
  // should release the key when its batches are in.
  bool Claim(const std::string& key, const void* asker, Clock::time_point now = Clock::now());
  void Release(const std::string& key, const void* holder, Clock::time_point now = Clock::now());

 private:
  struct Entry {
    const void* holder = nullptr;
    Clock::time_point turn_end;
    const void* next = nullptr;
    Clock::time_point next_lapses;  // unless it asks again, since it may have ended
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace hone
