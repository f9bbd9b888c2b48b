#include "worker/cpu/test_bench.h"

#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <filesystem>

#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/stopwatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace hone {
namespace {

constexpr size_t kLineBytes = 64;

#if defined(__x86_64__)
[[gnu::target("clflushopt")]] void FlushToMemory(const Bytes& bytes) {
  static const bool has_quick_flush = [] {
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (b & bit_CLFLUSHOPT) != 0;
  }();
  for (size_t offset = 0; offset < bytes.size(); offset += kLineBytes) {
    char* line = const_cast<char*>(bytes.data()) + offset;
    has_quick_flush ? _mm_clflushopt(line) : _mm_clflush(line);
  }
  _mm_mfence();
}
#else
void FlushToMemory(const Bytes& bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += kLineBytes) {
    __asm__ volatile("dc civac, %0" : : "r"(bytes.data() + offset) : "memory");
  }
  __asm__ volatile("dsb sy" : : : "memory");
}
#endif

void Touch(const Bytes& bytes) {
  const volatile char* data = bytes.data();
  for (size_t offset = 0; offset < bytes.size(); offset += kLineBytes) (void)data[offset];
}

void SetAlarm(double seconds) {
  const itimerval timer{.it_value = absl::ToTimeval(absl::Seconds(seconds))};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

}  // namespace

TestBench::TestBench(Target target, int threads, double time_limit, KernelCompiler compiler)
    : target_(std::move(target)),
      time_limit_(time_limit),
      compiler_(std::move(compiler)),
      pool_(threads),
      ballast_(Bytes::Allocate(2 * target_.l2_bytes)) {
  std::memset(ballast_.mutable_data(), 1, ballast_.size());
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    const int file = open((thread.path() / "schedstat").c_str(), O_RDONLY | O_CLOEXEC);
    if (file >= 0) schedule_statistics_.push_back(file);
  }
}

TestBench::~TestBench() {
  for (const int file : schedule_statistics_) close(file);
}

void TestBench::Allow(double seconds) const { SetAlarm(time_limit_ + seconds); }

void TestBench::StopWatchdog() { SetAlarm(0); }

absl::StatusOr<ReadyKernel> TestBench::Compile(const Subgraph& subgraph,
                                               const std::string& schedule) const {
  Allow(3 * time_limit_);  // LLVM is slower than any kernel, above all on a busy machine.
  HONE_ASSIGN_OR_RETURN(const Schedule parsed, ParseSchedule(schedule));
  HONE_ASSIGN_OR_RETURN(CompiledKernel compiled, compiler_(subgraph, parsed, target_));
  compiled.BindSizes(subgraph.Point());
  HONE_ASSIGN_OR_RETURN(LoadedKernel code, LoadedKernel::Load(compiled));
  return ReadyKernel{std::move(compiled), std::move(code)};
}

double TestBench::SecondsWaitedForCores() const {
  double seconds = 0;
  for (const int file : schedule_statistics_) {
    char text[96] = {};  // "nanoseconds running, nanoseconds waiting, time slices"
    if (pread(file, text, sizeof text - 1, 0) <= 0) continue;
    if (const char* second = std::strchr(text, ' ')) seconds += std::strtod(second, nullptr) * 1e-9;
  }
  return seconds;
}

Sample TestBench::Time(const std::function<void()>& run) const {
  const double waited_before = SecondsWaitedForCores();
  const Stopwatch watch;
  run();
  const double seconds = std::max(watch.Seconds(), 1e-9);
  // With more threads than cores, waiting is part of the device.
  const double waited = pool_.threads() > cores_ ? 0 : SecondsWaitedForCores() - waited_before;
  return {seconds, waited > 50e-6 + 0.05 * seconds};
}

void TestBench::EvictCaches(std::span<const Bytes> weights, std::span<const Bytes> activations,
                            int64_t model_weight_bytes) const {
  if (weights.empty() || model_weight_bytes <= target_.l2_bytes) return;
  const bool from_memory = model_weight_bytes > target_.l3_bytes * 3 / 4;
  if (from_memory) {
    for (const Bytes& bytes : weights) FlushToMemory(bytes);
    return;
  }
  for (const Bytes& bytes : weights) Touch(bytes);
  Touch(ballast_);
  for (const Bytes& bytes : activations) Touch(bytes);
}

double SlowRunSeconds(const Subgraph& subgraph) {
  const Workload work = WorkloadOf(subgraph);
  return work.flops / 2e8 + (work.constant_bytes + work.activation_bytes) / 2e7;
}

}  // namespace hone
