#pragma once

#include <cstdio>
#include <cstdlib>

namespace hone {

[[noreturn]] inline void CheckFailed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "hone: internal error at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace hone

// For Hone's own bugs. Bad input is a Status.
#define HONE_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::hone::CheckFailed(#condition, __FILE__, __LINE__))
