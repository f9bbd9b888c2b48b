#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/cgroup_memory.h"
#include "base/parallel.h"
#include "base/stopwatch.h"
#include "compiler/usable_cores.h"
#include "worker/cpu/host.h"

namespace hone {
namespace {

// Enough independent chains to fill two pipes that each take five cycles.
constexpr int kChains = 12;
constexpr int kPasses = 20'000;

template <int kBytes>
struct Probe {
  using Vector [[gnu::vector_size(kBytes)]] = float;

  [[gnu::always_inline]] static float Multiply(float seed) {
    Vector sums[kChains];
    for (int i = 0; i < kChains; ++i) sums[i] = Vector{} + seed * static_cast<float>(i);
    const Vector factor = Vector{} + seed;
    for (int pass = 0; pass < kPasses; ++pass) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
    Vector total{};
    for (const Vector& sum : sums) total += sum;
    return Total(total);
  }

  [[gnu::always_inline]] static float Read(const char* data, int64_t bytes) {
    constexpr int kStreams = 8;
    Vector sums[kStreams] = {};
    const auto* vectors = reinterpret_cast<const Vector*>(data);
    for (int64_t i = 0; i + kStreams <= bytes / kBytes; i += kStreams) {
#pragma GCC unroll 8
      for (int j = 0; j < kStreams; ++j) sums[j] += vectors[i + j];
    }
    for (int j = 1; j < kStreams; ++j) sums[0] += sums[j];
    return Total(sums[0]);
  }

  [[gnu::always_inline]] static float Total(const Vector& vector) {
    float total = 0;
    for (int lane = 0; lane < kBytes / 4; ++lane) total += vector[lane];
    return total;
  }
};

// With null data it multiplies; otherwise it reads.
using ProbeFunction = float(const char* data, int64_t bytes, float seed);

template <int kBytes>
[[gnu::always_inline]] inline float RunProbe(const char* data, int64_t bytes, float seed) {
  return data == nullptr ? Probe<kBytes>::Multiply(seed) : Probe<kBytes>::Read(data, bytes);
}

float Probe16(const char* data, int64_t bytes, float seed) {
  return RunProbe<16>(data, bytes, seed);
}

#if defined(__x86_64__)
[[gnu::target("avx")]] float Probe32(const char* data, int64_t bytes, float seed) {
  return RunProbe<32>(data, bytes, seed);
}
[[gnu::target("avx,fma")]] float Probe32Fused(const char* data, int64_t bytes, float seed) {
  return RunProbe<32>(data, bytes, seed);
}
[[gnu::target("avx512f")]] float Probe64(const char* data, int64_t bytes, float seed) {
  return RunProbe<64>(data, bytes, seed);
}
#endif

ProbeFunction* ProbeFor([[maybe_unused]] const Target& target) {
#if defined(__x86_64__)
  if (target.vector_bytes == 64) return Probe64;
  if (target.vector_bytes == 32) return target.has_fma ? Probe32Fused : Probe32;
#endif
  return Probe16;
}

// The best of many short runs, since a neighbour can only slow one down.
double BestSeconds(ProbeFunction* probe, const char* data, int64_t bytes, int runs) {
  const volatile float seed = 0.5F;
  [[maybe_unused]] volatile float sink = 0;
  double best = 1e9;
  for (int run = 0; run < runs; ++run) {
    const Stopwatch watch;
    sink = probe(data, bytes, seed);
    best = std::min(best, watch.Seconds());
  }
  return best;
}

}  // namespace

v1::Roofline MeasureRoofline(const Target& target, int threads) {
  const int cores = std::min(threads, UsableCores());
  ProbeFunction* probe = ProbeFor(target);
  v1::Roofline roofline;
  const double flops = 2.0 * kChains * kPasses * target.vector_bytes / sizeof(float);
  const double early_seconds = BestSeconds(probe, nullptr, 0, 200);

  const int64_t wanted = std::clamp<int64_t>(3 * target.l3_bytes, 64 << 20, 256 << 20);
  const int64_t bytes = std::clamp<int64_t>(CgroupMemory().SpareBytes() / 2, 1 << 20, wanted);
  Bytes memory = Bytes::Allocate(bytes);
  const int64_t share = bytes / cores / 64 * 64;
  const auto seconds_on_all_cores = [&](const std::function<void(char*)>& work) {
    const Stopwatch watch;
    ParallelFor(cores, cores, [&](int64_t core) {
      work(memory.mutable_data() + core * share);
      return absl::OkStatus();
    }).IgnoreError();
    return watch.Seconds();
  };
  seconds_on_all_cores([&](char* part) { std::memset(part, 0, share); });
  double seconds = 1e9;
  for (int run = 0; run < 4; ++run) {
    seconds = std::min(
        seconds, seconds_on_all_cores([&](char* part) { BestSeconds(probe, part, share, 1); }));
  }
  roofline.set_memory_bytes_per_second(static_cast<double>(share * cores) / seconds);

  const int64_t cached = std::min(target.l2_bytes / 2, share);
  roofline.set_cache_bytes_per_second(static_cast<double>(cores * cached) /
                                      BestSeconds(probe, memory.data(), cached, 200));
  // Again, in case the clock was still ramping up or another process ran.
  roofline.set_flops_per_second(cores * flops /
                                std::min(early_seconds, BestSeconds(probe, nullptr, 0, 200)));
  return roofline;
}

}  // namespace hone
