#pragma once

#include <unistd.h>

#include <string>

namespace hone {

// Owns a file descriptor, or holds the -1 of a call that failed.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (ok()) close(number_);
  }

  bool ok() const { return number_ >= 0; }
  int get() const { return number_; }
  // For code that takes only paths.
  std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }

 private:
  int number_;
};

}  // namespace hone
