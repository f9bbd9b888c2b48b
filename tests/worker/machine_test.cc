// What Hone reads of the machine, from proc/ and sys/ trees that the tests write.
#include <gtest/gtest.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "base/cgroup_memory.h"
#include "base/cpus.h"
#include "base/temporaries.h"
#include "compiler/cpu/targets.h"
#include "worker/cpu/host.h"

namespace hone {
namespace {

constexpr int64_t kMiB = 1 << 20;

class MachineTest : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name, std::ios::app) << text << "\n";
  }

  void AddCpu(int cpu, int core, const std::string& info, int l1, int l2) {
    Write("proc/cpuinfo", absl::StrCat("processor\t: ", cpu, "\n", info, "\n"));
    const std::string folder = absl::StrCat("sys/devices/system/cpu/cpu", cpu);
    Write(folder + "/topology/thread_siblings_list", absl::StrCat(core, "-", cpu));
    int index = 0;
    for (const auto& [level, type, size] :
         {std::tuple(1, "Data", l1), {1, "Instruction", 64}, {2, "Unified", l2}}) {
      const std::string cache = absl::StrCat(folder, "/cache/index", index++);
      Write(cache + "/level", absl::StrCat(level));
      Write(cache + "/type", type);
      Write(cache + "/size", absl::StrCat(size, "K"));
    }
  }

  int64_t SpareMiB() { return CgroupMemory(root.path()).SpareBytes() / kMiB; }

  ScratchFolder root = ScratchFolder::Create("").value();
  CpuTopology topology{root.path()};
};

TEST_F(MachineTest, EqualCoresGoByTheMakersNameAlone) {
  for (const int cpu : {0, 1, 2}) AddCpu(cpu, cpu, "model name\t: AMD EPYC", 32, 512);
  EXPECT_EQ(CpuName(topology, {0, 1, 2}), "AMD EPYC");
  EXPECT_EQ(CpuName(topology, {2}), "AMD EPYC");
}

TEST_F(MachineTest, EachKindOfCoreAndEachMixtureIsAClassOfItsOwn) {
  for (const int cpu : {0, 1}) AddCpu(cpu, 0, "model name\t: Core i7", 48, 1280);
  for (const int cpu : {2, 3}) AddCpu(cpu, cpu, "model name\t: Core i7", 32, 2048);
  EXPECT_EQ(CpuName(topology, {0, 1}), "Core i7 (48K, 1280K, 0K)");
  EXPECT_EQ(CpuName(topology, {2}), "Core i7 (32K, 2048K, 0K)");
  EXPECT_EQ(CpuName(topology, {2, 3}), CpuName(topology, {2}));
  EXPECT_EQ(CpuName(topology, {0, 1, 2, 3}),
            "Core i7 (32K, 2048K, 0K) x2 + Core i7 (48K, 1280K, 0K) x1");
  EXPECT_EQ(HostTarget(topology, 0).l1_bytes, 48 << 10);
  EXPECT_EQ(HostTarget(topology, 2).l1_bytes, 32 << 10);
  EXPECT_EQ(HostTarget(topology, 2).l2_bytes, 2048 << 10);
}

TEST_F(MachineTest, AnArmCoreIsNamedByItsOwnPart) {
  AddCpu(0, 0, "CPU implementer\t: 0x41\nCPU part\t: 0xd05", 32, 128);
  AddCpu(1, 1, "CPU implementer\t: 0x41\nCPU part\t: 0xd0b", 32, 128);
  EXPECT_EQ(CpuName(topology, {0}), "Arm 0x41 0xd05 (32K, 128K, 0K)");
  EXPECT_EQ(CpuName(topology, {1}), "Arm 0x41 0xd0b (32K, 128K, 0K)");
  // What LLVM names the CPU by.
  EXPECT_EQ(InfoOf(topology.ReadCpuInfo(), 0),
            "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd05\n");
}

TEST_F(MachineTest, TheFullestCgroupOnThePathLimitsMemory) {
  Write("proc/self/cgroup", "0::/pods/one/main");
  Write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw");
  Write("sys/fs/cgroup/pods/one/main/memory.max", "max");
  EXPECT_EQ(CgroupMemory(root.path()).SpareBytes(), INT64_MAX);
  Write("sys/fs/cgroup/pods/one/memory.max", absl::StrCat(800 * kMiB));
  Write("sys/fs/cgroup/pods/one/memory.stat",
        absl::StrCat("anon ", 200 * kMiB, "\nfile ", 500 * kMiB, "\nshmem ", 50 * kMiB));
  EXPECT_EQ(SpareMiB(), 700 - 250);
  EXPECT_GT(CgroupMemory(root.path()).TimeLeft(), absl::ZeroDuration());
  Write("sys/fs/cgroup/pods/memory.max", absl::StrCat(8000 * kMiB));
  Write("sys/fs/cgroup/pods/memory.stat", absl::StrCat("anon ", 7900 * kMiB));
  EXPECT_EQ(CgroupMemory(root.path()).TimeLeft(), absl::ZeroDuration());
}

TEST_F(MachineTest, AContainerSeesOnlyTheEndOfItsVersion1Path) {
  Write("proc/self/cgroup", "5:cpu:/other\n4:hugetlb,memory:/docker/abc/job\n0::/");
  Write("proc/self/mountinfo",
        "40 36 0:36 /docker/abc /cgroup/memory ro - cgroup cgroup rw,hugetlb,memory");
  Write("cgroup/memory/memory.stat", "hierarchical_memory_limit 9223372036854771712");
  EXPECT_EQ(CgroupMemory(root.path()).SpareBytes(), INT64_MAX);
  Write("cgroup/memory/job/memory.stat",
        absl::StrCat("hierarchical_memory_limit ", 800 * kMiB, "\ntotal_rss ", 300 * kMiB));
  EXPECT_EQ(SpareMiB(), 700 - 300);
}

}  // namespace
}  // namespace hone
