#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "base/file.h"
#include "base/temporaries.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/pool.h"
#include "runtime/executor.h"

namespace hone {
namespace {

using Pool = std::unique_ptr<HonePool, void (*)(HonePool*)>;

Pool NewPool(int threads, bool spin = true) {
  Pool pool(hone_pool_create(threads, spin), hone_pool_destroy);
  hone_pool_begin(pool.get(), getpid(), nullptr, 0);
  return pool;
}

void RunStep(const Pool& pool, HoneStepFunction* step, void* buffer, int64_t items) {
  hone_pool_run(pool.get(), step, &buffer, items);
}

void CountItems(void* const* buffers, int64_t begin, int64_t end, void* /*scratch*/,
                HoneFault* /*fault*/) {
  for (int64_t item = begin; item < end; ++item) ++static_cast<int*>(buffers[0])[item];
}

bool RunsEachItemOnce(const Pool& pool, int64_t items) {
  std::vector<int> counts(items);
  RunStep(pool, CountItems, counts.data(), items);
  return counts == std::vector<int>(items, 1);
}

TEST(Pool, RunsEachItemOnceWithAnyNumberOfThreads) {
  std::mt19937 random(1);
  for (const int threads : {1, 2, 3, 17}) {
    for (const bool spin : {true, false}) {
      const Pool pool = NewPool(threads, spin);
      for (int step = 0; step < 1000; ++step) {
        ASSERT_TRUE(RunsEachItemOnce(pool, random() % 200)) << threads << " threads";
      }
    }
  }
}

// Each item waits for all the others, so each needs a thread of its own.
void MeetAndMarkScratch(void* const* buffers, int64_t /*begin*/, int64_t /*end*/, void* scratch,
                        HoneFault* /*fault*/) {
  auto& absent = *static_cast<std::atomic<int>*>(buffers[0]);
  for (--absent; absent > 0;) std::this_thread::yield();
  ++*static_cast<char*>(scratch);
}

TEST(Pool, GivesEachThreadItsOwnScratch) {
  const Pool pool = NewPool(3);
  std::vector<char> scratch(6);
  hone_pool_begin(pool.get(), getpid(), scratch.data(), 2);
  usleep(20000);  // A thread that falls asleep just as a step starts may sit it out.
  std::atomic<int> absent = 3;
  RunStep(pool, MeetAndMarkScratch, &absent, 3);
  EXPECT_EQ(scratch, (std::vector<char>{1, 0, 1, 0, 1, 0}));
}

TEST(Pool, RunsASingleItemOnTheCaller) {
  std::thread::id runner;
  const auto note = [](void* const* buffers, int64_t, int64_t, void*, HoneFault*) {
    *static_cast<std::thread::id*>(buffers[0]) = std::this_thread::get_id();
  };
  RunStep(NewPool(4), note, &runner, 1);
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(Pool, ReportsABadIndexOnce) {
  const Pool pool = NewPool(2);
  const auto fail_last = [](void* const*, int64_t, int64_t end, void*, HoneFault* fault) {
    if (end == 64) *fault = {.failed = 1, .value = 70, .extent = 10};
  };
  RunStep(pool, fail_last, nullptr, 64);
  HoneFault fault{};
  ASSERT_TRUE(hone_pool_take_fault(pool.get(), &fault));
  EXPECT_EQ(fault.value, 70);
  EXPECT_FALSE(hone_pool_take_fault(pool.get(), &fault));
}

TEST(Pool, WorksAndEndsInAForkedChild) {
  Pool pool = NewPool(3);
  ASSERT_TRUE(RunsEachItemOnce(pool, 100));
  const pid_t child = fork();
  if (child == 0) {
    hone_pool_begin(pool.get(), getpid(), nullptr, 0);
    const bool right = RunsEachItemOnce(pool, 100);
    pool.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// Appends its mark to the string in its buffer, once for each work item, and reports a fault.
template <char kMark, int kFault = 0>
void Mark(void* const* buffers, int64_t begin, int64_t end, void* /*scratch*/, HoneFault* fault) {
  static_cast<std::string*>(buffers[0])->append(end - begin, kMark);
  fault->failed = kFault;
}

TEST(Executor, RunsTheNearestVariantThenAFallbackAndStopsAtAFault) {
  const int64_t values[] = {1, 2};
  const HoneStep steps[] = {{Mark<'a'>, 0},
                            {Mark<'b'>, 1},
                            {Mark<'u', kHoneUnsuitableData>, 0},
                            {Mark<'i', kHoneBadIndex>, 0}};
  const HoneVariant variants[] = {{.steps = &steps[0], .num_steps = 1, .timer = 0, .distance = 1},
                                  {.steps = &steps[0], .num_steps = 2, .timer = 1, .distance = 0},
                                  {.steps = &steps[2], .num_steps = 1, .timer = 1},
                                  {.steps = &steps[3], .num_steps = 1, .timer = 1}};
  const HoneCall calls[] = {{&variants[0], 2},
                            {&variants[2], 1, /*fallback=*/&variants[0]},
                            {&variants[3], 1, /*fallback=*/&variants[0]},
                            {&variants[2], 1}};
  const Pool pool = NewPool(1);
  std::string marks;
  void* buffer = &marks;
  double seconds[] = {0, 0};
  const HoneFrame frame = {.pool = pool.get(),
                           .process = getpid(),
                           .buffers = &buffer,
                           .values = values,
                           .seconds = seconds};
  HoneFault fault{};
  EXPECT_EQ(hone_execute(&frame, calls, 4, &fault), 2);
  EXPECT_EQ(fault.failed, kHoneBadIndex);
  EXPECT_EQ(marks, "abbuai");
  EXPECT_EQ(seconds[0], 0);
  EXPECT_GT(seconds[1], 0);
  EXPECT_EQ(hone_execute(&frame, &calls[3], 1, &fault), 0);
  EXPECT_EQ(fault.failed, kHoneUnsuitableData);
}

int QuotaWith(const std::vector<std::pair<std::string, std::string>>& files) {
  const ScratchFolder root = *ScratchFolder::Create();
  for (const auto& [path, text] : files)
    EXPECT_TRUE(WriteFileAtomically(root.path() / path, text).ok());
  return hone_cpu_quota(root.path().c_str());
}

TEST(CpuQuota, IsTheLeastAmongACgroupsAncestors) {
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "0::/pods/one\n"},
                       {"sys/fs/cgroup/pods/cpu.max", "350000 100000\n"},
                       {"sys/fs/cgroup/pods/one/cpu.max", "max 100000\n"}}),
            3);
}

TEST(CpuQuota, ReadsVersionOneInAContainerAndGivesAtLeastOneCpu) {
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/docker/abc\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
            1);
}

TEST(CpuQuota, IsUnlimitedWithoutCgroups) { EXPECT_EQ(QuotaWith({}), INT32_MAX); }

TEST(Argsort, MatchesAStableSort) {
  std::mt19937 random(2);
  for (const int64_t count : {0, 1, 2, 7, 9, 35, 1000}) {
    for (const int64_t slope : {-1, 0, 1}) {
      std::vector<int64_t> keys(count);
      for (int64_t i = 0; i < count; ++i) keys[i] = static_cast<int64_t>(random() % 20) + slope * i;
      std::vector<int64_t> sorted(count);
      std::iota(sorted.begin(), sorted.end(), 0);
      std::ranges::sort(sorted, {}, [&](int64_t at) { return std::pair(keys[at], at); });
      for (const int64_t wanted : {0, 1, 7, 16, 17, 100, 999, 1000}) {
        std::vector<int64_t> expected = sorted;
        expected.resize(wanted);
        std::vector<int64_t> order(wanted, -1);
        std::vector<int64_t> scratch(kHoneSortScratch * wanted);
        hone_argsort(keys.data(), count, order.data(), wanted, scratch.data());
        EXPECT_EQ(order, expected) << wanted << " of " << count;
      }
    }
  }
}

}  // namespace
}  // namespace hone
