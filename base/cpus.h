// This machine's logical CPUs, as Linux numbers them.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/stopwatch.h"

namespace hone {

// Those in the affinity mask, in rising order. At least one.
std::vector<int> AllowedCpus();

// Reads what the kernel says of them. `root` is the folder that holds proc/ and sys/.
class CpuTopology {
 public:
  explicit CpuTopology(std::filesystem::path root = "/") : root_(std::move(root)) {}

  std::filesystem::path FolderOf(int cpu) const;
  // The physical cores of these CPUs. Each goes by its first CPU.
  std::set<int> CoresOf(const std::vector<int>& cpus) const;
  // The data caches of levels 1 to 3, with 0 for one that is not listed.
  std::array<int64_t, 3> CacheBytesOf(int cpu) const;
  // Each online CPU's paragraph of /proc/cpuinfo.
  std::map<int, std::string> ReadCpuInfo() const;

 private:
  std::filesystem::path root_;
};

// Tells how many of the allowed CPUs other processes have kept busy since it was made.
class OthersLoad {
 public:
  double Cpus() const;

 private:
  // CPU time that this process did not get, including what a hypervisor took.
  static double OthersSeconds();

  double start_ = OthersSeconds();
  Stopwatch watch_;
};

// The first paragraph stands in for one that is missing, as where lxcfs renumbers them.
std::string InfoOf(const std::map<int, std::string>& cpu_info, int cpu);

}  // namespace hone
