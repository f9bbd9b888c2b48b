#include "worker/core_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/cpus.h"
#include "base/stopwatch.h"

namespace hone {
namespace {

// A holder that gets no CPU time for this long is stopped or frozen, and disturbs nobody.
constexpr double kStallSeconds = 0.3;
constexpr double kSilentSeconds = 1;

// False if another process still holds it after that long.
bool LockWithin(int file, double seconds) {
  // Often, since a busy holder lets go for only a few milliseconds.
  for (const Stopwatch watch;; absl::SleepFor(absl::Milliseconds(1))) {
    if (flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return true;
    if (watch.Seconds() >= seconds) return false;
  }
}

}  // namespace

std::string CoreLock::Holder::Name() const {
  return pid == 0 ? "another process" : absl::StrCat("process ", pid);
}

CoreLock::Holder CoreLock::HolderOf(int file) {
  struct stat status = {};
  fstat(file, &status);
  const std::string inode =
      absl::StrFormat(" %02x:%02x:%d ", major(status.st_dev), minor(status.st_dev), status.st_ino);
  std::ifstream locks("/proc/locks");
  for (std::string line; std::getline(locks, line);) {
    pid_t pid = 0;
    clockid_t clock = 0;
    timespec used{};
    // As in "1: FLOCK  ADVISORY  WRITE 3108 00:15:5764 0 EOF".
    if (absl::StrContains(line, inode) &&
        std::sscanf(line.c_str(), "%*s FLOCK %*s %*s %d", &pid) == 1 && pid > 0 &&
        clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0) {
      return {pid, absl::DurationFromTimespec(used)};
    }
  }
  return {};
}

std::string CoreLock::Acquire(absl::Duration patience, const OnWait& on_wait) {
  const Stopwatch watch;
  bool told = !on_wait;
  std::string warning;
  std::vector<Holder> stalled;
  const CpuTopology topology;
  // In rising order, so that overlapping sets cannot deadlock. Every user can open these folders,
  // and nothing is left behind.
  for (const int core : topology.CoresOf(AllowedCpus())) {
    const int file = open(topology.FolderOf(core).c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) continue;
    files_.push_back(file);
    while (!LockWithin(file, 0)) {
      const Holder holder = HolderOf(file);
      if (std::ranges::count(stalled_, holder) == 0 && absl::Seconds(watch.Seconds()) < patience) {
        if (watch.Seconds() >= kSilentSeconds && !std::exchange(told, true)) {
          on_wait("waiting for " + holder.Name() + ", which has its turn on the same cores");
        }
        if (LockWithin(file, kStallSeconds)) break;
        if (holder.pid != 0 && HolderOf(file) == holder) stalled_.push_back(holder);
        continue;
      }
      stalled.push_back(holder);
      warning = absl::StrCat(holder.Name(), " holds the lock on core ", core,
                             " but is stopped or stuck, so timing went on without the lock");
      break;
    }
  }
  stalled_ = std::move(stalled);
  return warning;
}

void CoreLock::Release() {
  for (const int file : std::exchange(files_, {})) close(file);
}

}  // namespace hone
