#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/time/time.h"
#include "base/stopwatch.h"

namespace hone {

// The memory that this process's cgroup, of either version, and all its ancestors have left. When
// it runs out, Kubernetes has the kernel kill the whole container, so a hungry child must be
// stopped before that.
class CgroupMemory {
 public:
  // `root` is the folder that holds proc/ and sys/.
  explicit CgroupMemory(const std::filesystem::path& root = "/");

  // Less a margin, and never negative. Cached files count as spare. INT64_MAX without a limit.
  int64_t SpareBytes() const;
  // How long memory lasts at the fastest that it can be filled; zero if there is none to spare.
  // It reads the files only when its last answer has run out, so it is cheap to poll.
  absl::Duration TimeLeft();

 private:
  std::vector<std::filesystem::path> folders_;
  Stopwatch clock_;
  double safe_until_seconds_ = 0;
};

}  // namespace hone
