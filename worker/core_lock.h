#pragma once

#include <vector>

namespace hone {

// Keeps other Hone processes on this host from measuring on the cores that this one may use. The
// constructor waits for its turn; the locks go with the object or with the process.
class CoreLock {
 public:
  CoreLock();
  CoreLock(const CoreLock&) = delete;
  CoreLock& operator=(const CoreLock&) = delete;
  ~CoreLock();

 private:
  std::vector<int> files_;
};

}  // namespace hone
