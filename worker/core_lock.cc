#include "worker/core_lock.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"

namespace hone {
namespace {

std::string FolderOf(int cpu) { return absl::StrCat("/sys/devices/system/cpu/cpu", cpu); }

// Each core goes by the first of its logical CPUs.
std::set<int> AllowedCores() {
  std::set<int> cores;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::ifstream siblings(FolderOf(cpu) + "/topology/thread_siblings_list");
    int first = 0;
    cores.insert(siblings >> first ? first : cpu);
  }
  return cores;
}

}  // namespace

CoreLock::CoreLock() {
  // In rising order, so that overlapping sets cannot deadlock. Every user can open these folders,
  // and nothing is left behind.
  for (const int core : AllowedCores()) {
    const int file = open(FolderOf(core).c_str(), O_RDONLY | O_CLOEXEC);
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
