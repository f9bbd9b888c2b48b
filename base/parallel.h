#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"

namespace hone {

// Calls `body` for 0 to count - 1 on up to `threads` threads, the caller's among them. After a
// failure it starts no more calls, and returns the failure with the lowest index.
absl::Status ParallelFor(int64_t count, int threads,
                         const std::function<absl::Status(int64_t)>& body);

}  // namespace hone
