#include "worker/cpu/cpu_device.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/descriptor.h"
#include "base/status_macros.h"
#include "compiler/cpu/backend.h"
#include "compiler/cpu/jit/loaded_kernel.h"
#include "compiler/cpu/jit/run_once.h"
#include "compiler/cpu/targets.h"
#include "compiler/usable_cores.h"
#include "runtime/cpu/machine.h"
#include "worker/cpu/host.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace hone {
namespace {

constexpr int64_t kGuardBytes = 4096;  // on either side of each allocation of zeros

char* AddressOf(const DeviceMemory& memory) {
  return static_cast<char*>(memory.block.get()) + memory.offset;
}

#if defined(__x86_64__)
[[gnu::target("clflushopt")]] void FlushToMemory(const DeviceMemory& memory) {
  static const bool has_quick_flush = [] {
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (b & bit_CLFLUSHOPT) != 0;
  }();
  for (int64_t offset = 0; offset < memory.bytes; offset += kCacheLineBytes) {
    char* line = AddressOf(memory) + offset;
    has_quick_flush ? _mm_clflushopt(line) : _mm_clflush(line);
  }
  _mm_mfence();
}
#else
void FlushToMemory(const DeviceMemory& memory) {
  for (int64_t offset = 0; offset < memory.bytes; offset += kCacheLineBytes) {
    __asm__ volatile("dc civac, %0" : : "r"(AddressOf(memory) + offset) : "memory");
  }
  __asm__ volatile("dsb sy" : : : "memory");
}
#endif

void Touch(const DeviceMemory& memory) {
  const volatile char* data = AddressOf(memory);
  for (int64_t offset = 0; offset < memory.bytes; offset += kCacheLineBytes) (void)data[offset];
}

bool GuardsAreIntact(const DeviceMemory& memory) {
  const auto intact = [](const char* guard) {
    return std::count(guard, guard + kGuardBytes, kPoison) == kGuardBytes;
  };
  return intact(AddressOf(memory) - kGuardBytes) && intact(AddressOf(memory) + memory.bytes);
}

struct CpuKernel : DeviceKernel {
  LoadedKernel code;
  std::vector<int> weights;  // the inputs that are constants or caches, and that it reads most of
  std::vector<int> activations;
};

const CpuKernel& KernelOf(const DeviceCall& call) {
  return static_cast<const CpuKernel&>(*call.kernel);
}

class CpuDevice : public Device {
 public:
  CpuDevice(Target target, int threads) : target_(std::move(target)), pool_(threads) {
    std::error_code ignored;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
      schedstats_.emplace_back(open((thread.path() / "schedstat").c_str(), O_RDONLY | O_CLOEXEC));
    }
  }

  DeviceMemory Allocate(int64_t bytes, const Bytes& contents) override {
    if (contents.size() > 0) {
      const auto owner = std::make_shared<Bytes>(contents);
      return {{owner, owner->mutable_data()}, 0, bytes};
    }
    // The same kind of pages as a library's arena has, and touched so that no timing faults them
    // in.
    const int64_t total = bytes + 2 * kGuardBytes;
    void* block = hone_map_memory(total);
    if (block == nullptr) throw std::bad_alloc();
    std::memset(block, 0, total);
    return {{block, [=](void* data) { hone_unmap_memory(data, total); }}, kGuardBytes, bytes};
  }

  absl::StatusOr<std::shared_ptr<const DeviceKernel>> Load(const Subgraph& subgraph,
                                                           const std::string& schedule) override {
    HONE_ASSIGN_OR_RETURN(const Schedule parsed, ParseSchedule(schedule));
    HONE_ASSIGN_OR_RETURN(CompiledKernel compiled,
                          CompileKernel(subgraph, parsed, target_, "trial"));
    compiled.BindSizes(subgraph.Point());
    auto kernel = std::make_shared<CpuKernel>();
    HONE_ASSIGN_OR_RETURN(kernel->code, LoadedKernel::Load(compiled));
    const Subgraph fixed = Specialize(subgraph);
    const double weights_read = WorkloadOf(fixed).constant_bytes;
    const StageGraph graph(subgraph);
    for (int id = 0; id < fixed.operand_count(); ++id) {
      if (!compiled.reads_operand[id]) continue;
      if (graph.notes[id].is_cache) {
        kernel->weights.push_back(id);
      } else if (fixed.tensors[id].kind != TensorKind::kConstant) {
        kernel->activations.push_back(id);
      } else if (static_cast<double>(fixed.tensors[id].bytes()) <= 4 * weights_read) {
        kernel->weights.push_back(id);  // Evicting all of a lookup table would take too long.
      }
    }
    for (int i = 0; i < compiled.prepared.size(); ++i) {
      kernel->weights.push_back(fixed.operand_count() + i);
    }
    kernel->reads_operand = std::move(compiled.reads_operand);
    kernel->prepared = std::move(compiled.prepared);
    return kernel;
  }

  int load_threads() const override { return cores_; }

  absl::StatusOr<DeviceMemory> Prepare(const Subgraph& prepared,
                                       std::span<const Bytes> operands) override {
    HONE_ASSIGN_OR_RETURN(const Bytes data, RunOnce(prepared, operands));
    return Allocate(static_cast<int64_t>(data.size()), data);
  }

  absl::StatusOr<Output> Run(const DeviceCall& call) override {
    const std::vector<KernelCall> bound = Bind({&call, 1});
    const auto [shared, threads] = pool_.ScratchFor(bound);
    const std::array written = {call.result, shared_scratch_.Slice(0, shared),
                                thread_scratch_.Slice(0, threads)};
    for (const DeviceMemory& memory : written) {
      std::memset(AddressOf(memory) - kGuardBytes, kPoison, memory.bytes + 2 * kGuardBytes);
    }
    const double seconds = Execute(bound).seconds[0];
    if (!std::ranges::all_of(written, GuardsAreIntact)) {
      return absl::InternalError("it wrote outside its buffers");
    }
    return Output{Bytes(call.result.block, AddressOf(call.result), call.result.bytes), seconds};
  }

  Timing Time(std::span<const DeviceCall> calls, int64_t model_weight_bytes) override {
    const std::vector<KernelCall> bound = Bind(calls);
    for (const DeviceCall& call : calls) {
      EvictWeights(call, model_weight_bytes);
      if (model_weight_bytes > 0 && pool_.threads() > 1) DistributeActivations(call);
    }
    return Execute(bound);
  }

  v1::Roofline MeasureRoofline() override {
    return hone::MeasureRoofline(target_, pool_.threads());
  }

 private:
  // Also grows the scratch to fit them.
  std::vector<KernelCall> Bind(std::span<const DeviceCall> calls) {
    std::vector<KernelCall> bound;
    for (const DeviceCall& call : calls) {
      bound.push_back({.kernel = &KernelOf(call).code, .result = AddressOf(call.result)});
      for (const DeviceMemory& input : call.inputs) bound.back().inputs.push_back(AddressOf(input));
    }
    const auto grow = [&](DeviceMemory& scratch, int64_t bytes) {
      if (scratch.block != nullptr && scratch.bytes >= bytes) return;
      scratch = {};  // so that the old and the new are never held together
      scratch = Allocate(bytes, {});
    };
    const auto [shared, threads] = pool_.ScratchFor(bound);
    grow(shared_scratch_, shared);
    grow(thread_scratch_, threads);
    return bound;
  }

  // Leaves the call's weights where the rest of the model would: in level 2 if all the weights fit
  // there, in level 3 if they fit there with room to spare, and otherwise in memory.
  void EvictWeights(const DeviceCall& call, int64_t model_weight_bytes) const {
    const CpuKernel& kernel = KernelOf(call);
    if (kernel.weights.empty() || model_weight_bytes <= target_.l2_bytes) return;
    if (model_weight_bytes > target_.l3_bytes * 3 / 4) {
      for (const int input : kernel.weights) FlushToMemory(call.inputs[input]);
      return;
    }
    for (const int input : kernel.weights) Touch(call.inputs[input]);
    Touch(eviction_buffer_);
    for (const int input : kernel.activations) Touch(call.inputs[input]);
  }

  // In a model, other threads have written part of the inputs and will read part of the result. A
  // schedule that splits them another way then pays for moving them between cores.
  void DistributeActivations(const DeviceCall& call) {
    std::vector<DeviceMemory> buffers = {call.result};
    for (const int input : KernelOf(call).activations) buffers.push_back(call.inputs[input]);
    for (const DeviceMemory& memory : buffers) {
      if (memory.bytes < target_.l3_bytes) pool_.Distribute(AddressOf(memory), memory.bytes);
    }
  }

  Timing Execute(std::span<const KernelCall> calls) {
    Timing timing{.seconds = std::vector(calls.size(), 1e-12)};  // never 0, as times are divisors
    const double waited_before = SecondsWaitedForCores();
    pool_.Run(calls, AddressOf(shared_scratch_), AddressOf(thread_scratch_), timing.seconds.data())
        .IgnoreError();
    // With more threads than cores, waiting is part of the device.
    const double waited = pool_.threads() > cores_ ? 0 : SecondsWaitedForCores() - waited_before;
    timing.disturbed = waited > 50e-6 + 0.05 * timing.total();
    return timing;
  }

  double SecondsWaitedForCores() const {
    double seconds = 0;
    for (const Descriptor& file : schedstats_) {
      char text[96] = {};  // "nanoseconds running, nanoseconds waiting, time slices"
      if (pread(file.get(), text, sizeof text - 1, 0) <= 0) continue;
      if (const char* waiting = std::strchr(text, ' '))
        seconds += std::strtod(waiting, nullptr) * 1e-9;
    }
    return seconds;
  }

  Target target_;
  int cores_ = UsableCores();
  ThreadPool pool_;
  std::deque<Descriptor> schedstats_;  // of each thread of the pool
  // Reading it empties the level 2 cache.
  DeviceMemory eviction_buffer_ = CpuDevice::Allocate(2 * target_.l2_bytes, {});
  DeviceMemory shared_scratch_;
  DeviceMemory thread_scratch_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenCpuDevice(const v1::DeviceClass& device_class) {
  HONE_ASSIGN_OR_RETURN(Target target, TargetOf(device_class));
  if (!HostCanRun(target)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "this CPU cannot run code for the target ", target.name,
        ", so it cannot time it\ntune on a machine that can, or build untimed with hone compile"));
  }
  return std::make_unique<CpuDevice>(std::move(target), device_class.threads());
}

}  // namespace hone
