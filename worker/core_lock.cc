#include "worker/core_lock.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace hone {

CoreLock::CoreLock() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  // In rising order, so that overlapping sets cannot deadlock. Every user can open these folders,
  // and nothing is left behind.
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const int file =
        open(absl::StrCat("/sys/devices/system/cpu/cpu", cpu).c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) continue;
    files_.push_back(file);
    while (flock(file, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
}

CoreLock::~CoreLock() {
  for (const int file : files_) close(file);
}

}  // namespace hone
