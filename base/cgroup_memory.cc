#include "base/cgroup_memory.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNoLimit = int64_t{1} << 60;  // Version 1 writes "none" as nearly 2^63.
// Kept free below the limit: for kernel memory, code pages, and allocations between two polls.
constexpr int64_t kLargestMargin = 256 << 20;
constexpr double kFillBytesPerSecond = 20e9;
constexpr double kLeastPollSeconds = 1e-3;

bool ListsMemory(const std::string& list) {
  return absl::StrContains("," + list + ",", ",memory,");
}

int64_t SpareBytesOf(const fs::path& folder) {
  std::map<std::string, int64_t> stat;
  std::ifstream file(folder / "memory.stat");
  for (std::string name; file >> name;) file >> stat[name];
  // Version 1's limit includes those of ancestors that a container cannot see.
  const bool is_v1 = stat.contains("hierarchical_memory_limit");
  int64_t limit = stat["hierarchical_memory_limit"];
  if (!is_v1 && !(std::ifstream(folder / "memory.max") >> limit)) return INT64_MAX;
  if (limit >= kNoLimit) return INT64_MAX;
  const int64_t used =
      is_v1 ? stat["total_rss"] + stat["total_shmem"] : stat["anon"] + stat["shmem"];
  return std::max<int64_t>(limit - std::min(limit / 8, kLargestMargin) - used, 0);
}

}  // namespace

CgroupMemory::CgroupMemory(const fs::path& root) {
  std::map<std::string, fs::path> groups;  // by the type of their file system
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "id:controllers:group"
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && fields[1].empty()) groups["cgroup2"] = fields[2];
    if (fields.size() == 3 && ListsMemory(fields[1])) groups["cgroup"] = fields[2];
  }
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "id parent device top-group mount-point ... type source options"
    const std::vector<std::string> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (!groups.contains(type) || (type == "cgroup" && !ListsMemory(fields.back()))) continue;
    folders_.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path& name : groups[type].lexically_relative(fields[3])) {
      if (name == "." || name == "..") break;
      folders_.push_back(folders_.back() / name);
    }
  }
}

int64_t CgroupMemory::SpareBytes() const {
  int64_t spare = INT64_MAX;
  for (const fs::path& folder : folders_) spare = std::min(spare, SpareBytesOf(folder));
  return spare;
}

absl::Duration CgroupMemory::TimeLeft() {
  const double now = clock_.Seconds();
  if (now >= safe_until_seconds_) {
    const int64_t spare = SpareBytes();
    if (spare == 0) return absl::ZeroDuration();
    safe_until_seconds_ = now + static_cast<double>(spare) / kFillBytesPerSecond;
  }
  return absl::Seconds(std::max(safe_until_seconds_ - now, kLeastPollSeconds));
}

}  // namespace hone
