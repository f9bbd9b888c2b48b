#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace hone {

// No Hone process holds the lock for longer.
inline constexpr absl::Duration kLongestTurn = absl::Seconds(30);

// Keeps other Hone processes on this host from measuring on the cores that this one may use. The
// locks go with the object or with the process.
class CoreLock {
 public:
  // Called once, when a wait has lasted a second. May be empty.
  using OnWait = std::function<void(const std::string& note)>;

  CoreLock() = default;
  CoreLock(const CoreLock&) = delete;
  CoreLock& operator=(const CoreLock&) = delete;
  ~CoreLock() { Release(); }

  // Waits for its turn. It skips a core whose holder is stalled or outlasts `patience`, and then
  // returns a warning that names the holder; otherwise "".
  std::string Acquire(absl::Duration patience, const OnWait& on_wait);
  void Release();

 private:
  struct Holder {
    bool operator==(const Holder&) const = default;
    std::string Name() const;

    pid_t pid = 0;  // 0 if it cannot be seen from this container
    absl::Duration cpu_time;
  };
  static Holder HolderOf(int file);

  std::vector<int> files_;
  std::vector<Holder> stalled_;  // at the last turn, so that they are waited for only once
};

}  // namespace hone
