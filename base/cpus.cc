#include "base/cpus.h"

#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"

namespace hone {

std::vector<int> AllowedCpus() {
  std::array<cpu_set_t, 8> allowed{};
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE * allowed.size(); ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof allowed, allowed.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::filesystem::path CpuTopology::FolderOf(int cpu) const {
  return root_ / absl::StrCat("sys/devices/system/cpu/cpu", cpu);
}

std::set<int> CpuTopology::CoresOf(const std::vector<int>& cpus) const {
  std::set<int> cores;
  for (const int cpu : cpus) {
    std::ifstream siblings(FolderOf(cpu) / "topology/thread_siblings_list");
    int first = 0;
    cores.insert(siblings >> first ? first : cpu);
  }
  return cores;
}

std::array<int64_t, 3> CpuTopology::CacheBytesOf(int cpu) const {
  std::array<int64_t, 3> bytes{};
  for (int index = 0;; ++index) {
    const std::filesystem::path folder = FolderOf(cpu) / absl::StrCat("cache/index", index);
    int level = 0;
    std::string type;
    int64_t kibibytes = 0;
    if (!(std::ifstream(folder / "level") >> level)) return bytes;
    std::ifstream(folder / "type") >> type;
    std::ifstream(folder / "size") >> kibibytes;
    if (type != "Instruction" && kibibytes > 0 && level >= 1 && level <= bytes.size()) {
      bytes[level - 1] = kibibytes << 10;
    }
  }
}

std::map<int, std::string> CpuTopology::ReadCpuInfo() const {
  std::map<int, std::string> paragraphs;
  std::ifstream file(root_ / "proc/cpuinfo");
  int cpu = -1;
  for (std::string line; std::getline(file, line);) {
    if (line.empty()) cpu = -1;
    std::sscanf(line.c_str(), "processor : %d", &cpu);
    if (cpu >= 0) absl::StrAppend(&paragraphs[cpu], line, "\n");
  }
  return paragraphs;
}

double OthersLoad::OthersSeconds() {
  std::set<std::string> names;
  for (const int cpu : AllowedCpus()) names.insert("cpu" + std::to_string(cpu));
  int64_t busy = 0;
  std::ifstream file("/proc/stat");
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    std::istringstream fields(line);
    std::string name;
    fields >> name;
    // user, nice, system, idle, iowait, irq, softirq, steal
    int64_t ticks = 0;
    for (int field = 0; names.contains(name) && field < 8 && fields >> ticks; ++field) {
      if (field != 3 && field != 4) busy += ticks;
    }
  }
  return static_cast<double>(busy) / static_cast<double>(sysconf(_SC_CLK_TCK)) -
         static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

double OthersLoad::Cpus() const {
  // The kernel counts in hundredths of a second, which say little about a short time.
  return std::max(OthersSeconds() - start_, 0.0) / std::max(watch_.Seconds(), 0.2);
}

std::string InfoOf(const std::map<int, std::string>& cpu_info, int cpu) {
  if (cpu_info.contains(cpu)) return cpu_info.at(cpu);
  return cpu_info.empty() ? "" : cpu_info.begin()->second;
}

}  // namespace hone
