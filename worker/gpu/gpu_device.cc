#include "worker/gpu/gpu_device.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "compiler/cpu/jit/run_once.h"
#include "compiler/gpu/backend.h"
#include "compiler/gpu/schedule/nest.h"
#include "compiler/usable_cores.h"
#include "worker/class_name.h"
#include "worker/gpu/queue.h"
#include "worker/gpu/roofline.h"

namespace hone::gpu {
namespace {

constexpr int64_t kGuardBytes = 4096;  // on either side of each allocation of zeros
// A clock's resolution and a queue's latency are small beside this.
constexpr double kShortestTiming = 200e-6;
constexpr double kMostRepeats = 64;
#if defined(__aarch64__)
constexpr char kHost[] = "+aarch64";
#else
constexpr char kHost[] = "";
#endif

Api ApiOf(const std::string& name) { return name.starts_with("cuda") ? Api::kCuda : Api::kOpenCl; }

bool CanRun(const HoneGpu& gpu, const Target& target) {
  return target.has_aarch64_host == (sizeof kHost > 1) &&
         (!target.is_cuda() || gpu.sm >= target.least_sm());
}

DeviceMemory WithGuards(const DeviceMemory& memory) {
  return memory.Slice(-kGuardBytes, memory.bytes + 2 * kGuardBytes);
}

class GpuDevice : public Device {
 public:
  GpuDevice(const Target& target, std::shared_ptr<Queue> queue)
      : target_(target), backend_(MakeBackend(target)), queue_(std::move(queue)) {}

  DeviceMemory Allocate(int64_t bytes, const Bytes& contents) override {
    const DeviceMemory memory = queue_->Allocate(bytes + 2 * kGuardBytes).Slice(kGuardBytes, bytes);
    queue_->Upload(memory, contents.size() > 0 ? contents.view() : std::string(bytes, 0));
    ExitOnFailure();
    return memory;
  }

  Subgraph AsComputed(Subgraph subgraph) const override {
    return gpu::AsComputed(std::move(subgraph), target_);
  }

  absl::StatusOr<std::shared_ptr<const DeviceKernel>> Load(const Subgraph& subgraph,
                                                           const std::string& schedule) override {
    HONE_ASSIGN_OR_RETURN(CompiledKernel compiled,
                          backend_->Compile(subgraph, schedule, "trial", {}));
    compiled.BindSizes(subgraph.Point());
    return queue_->Load(std::move(compiled));
  }

  int load_threads() const override { return UsableCores(); }

  absl::StatusOr<DeviceMemory> Prepare(const Subgraph& prepared,
                                       std::span<const Bytes> operands) override {
    HONE_ASSIGN_OR_RETURN(const Bytes data, RunOnce(prepared, operands));
    return Allocate(static_cast<int64_t>(data.size()), data);
  }

  absl::StatusOr<Output> Run(const DeviceCall& call) override {
    const std::array written = {WithGuards(call.result), WithGuards(ScratchFor({&call, 1}))};
    for (const DeviceMemory& memory : written)
      queue_->Upload(memory, std::string(memory.bytes, kPoison));
    queue_->Launch(call, scratch_, status_);
    const Bytes result = queue_->Download(call.result);
    for (const DeviceMemory& memory : written) {
      for (const int64_t start : {int64_t{0}, memory.bytes - kGuardBytes}) {
        const Bytes guard = queue_->Download(memory.Slice(start, kGuardBytes));
        ExitOnFailure();
        if (guard.view().find_first_not_of(kPoison) == std::string_view::npos) continue;
        return absl::InternalError("it wrote outside its buffers");
      }
    }
    // Apart from that run, in which a driver may still have been compiling.
    return Output{result, Repeated(call, 1)};
  }

  // The weights stay in the cache from one repeat to the next, so only the whole model's time
  // counts their way from memory.
  Timing Time(std::span<const DeviceCall> calls, int64_t /*model_weight_bytes*/) override {
    ScratchFor(calls);
    Timing timing;
    for (const DeviceCall& call : calls) {
      const double once = Repeated(call, 1);
      const auto repeats = static_cast<int>(std::min(kShortestTiming / once, kMostRepeats));
      timing.seconds.push_back(repeats > 1 ? Repeated(call, repeats) : once);
    }
    if (calls.size() == 1 || !queue_->has_graphs()) return timing;
    const double scale = Seconds([&] {
                           for (const DeviceCall& call : calls)
                             queue_->Launch(call, scratch_, status_);
                         }) /
                         timing.total();
    for (double& seconds : timing.seconds) seconds *= scale;
    return timing;
  }

  v1::Roofline MeasureRoofline() override { return MeasureByKernels(*this); }

 private:
  void ExitOnFailure() {
    const absl::Status status = queue_->TakeStatus();
    if (status.ok()) return;
    std::fprintf(stderr, "hone: %s\n", std::string(status.message()).c_str());
    _exit(1);
  }

  DeviceMemory ScratchFor(std::span<const DeviceCall> calls) {
    int64_t bytes = 0;
    for (const DeviceCall& call : calls) {
      bytes = std::max(
          bytes,
          static_cast<const LoadedKernel&>(*call.kernel).compiled.shared_scratch_bytes.value());
    }
    if (scratch_.bytes < bytes) {
      scratch_ = {};  // so that the old and the new are never held together
      scratch_ = Allocate(bytes, {});
    }
    return scratch_.Slice(0, bytes);
  }

  double Seconds(const std::function<void()>& launch) {
    const double seconds = queue_->Time(launch);
    ExitOnFailure();
    return std::max(seconds, 1e-9);
  }

  double Repeated(const DeviceCall& call, int repeats) {
    return Seconds([&] {
             for (int i = 0; i < repeats; ++i) queue_->Launch(call, scratch_, status_);
           }) /
           repeats;
  }

  Target target_;
  std::unique_ptr<Backend> backend_;
  std::shared_ptr<Queue> queue_;
  DeviceMemory status_ = GpuDevice::Allocate(sizeof(HoneGpuStatus), {});
  DeviceMemory scratch_ = GpuDevice::Allocate(0, {});
};

absl::StatusOr<Target> TargetHere(const HoneGpu& gpu, Api api) {
  const auto target = ResolveTarget(
      absl::StrCat(api == Api::kCuda ? absl::StrCat("cuda:sm_", gpu.sm) : "opencl:1.2", kHost));
  if (target.ok()) return target;
  return absl::InvalidArgumentError(
      absl::StrCat(gpu.name, " is sm_", gpu.sm, ", and Hone needs sm_75 or later"));
}

}  // namespace

absl::StatusOr<v1::Device> DescribeGpu(const std::string& name, int ordinal) {
  const absl::StatusOr<std::shared_ptr<Queue>> queue = Queue::Open(ApiOf(name), ordinal);
  const bool is_here = name == "cuda" || name == "opencl";
  if (is_here && !queue.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(queue.status().message(),
                     "\nto build for a GPU that is elsewhere, give hone compile --target ",
                     name == "cuda" ? "cuda:sm_80" : "opencl:1.2"));
  }
  HONE_ASSIGN_OR_RETURN(Target target,
                        is_here ? TargetHere((*queue)->facts(), ApiOf(name)) : ResolveTarget(name));
  v1::Device device;
  v1::DeviceClass& kind = *device.mutable_device_class();
  if (queue.ok() && CanRun((*queue)->facts(), target)) {
    const HoneGpu& gpu = (*queue)->facts();
    kind.set_cpu(gpu.name);
    target.multiprocessors = gpu.multiprocessors;
    target.cache_bytes = gpu.cache_bytes;
    if (!target.is_cuda()) target.shared_bytes = std::min(target.shared_bytes, gpu.shared_bytes);
  }
  device.set_codegen_version(CodegenVersion(target.api));
  kind.set_target(target.name());
  kind.set_threads(target.multiprocessors);
  kind.set_l1_bytes(target.shared_bytes);
  kind.set_l2_bytes(target.cache_bytes);
  kind.set_name(ClassName(
      kind,
      absl::StrCat(kind.cpu(), "|", kind.threads(), "|", kind.l1_bytes(), "|", kind.l2_bytes()),
      ""));
  return device;
}

absl::StatusOr<std::unique_ptr<Device>> OpenGpuDevice(const v1::DeviceClass& device_class,
                                                      int ordinal) {
  HONE_ASSIGN_OR_RETURN(const Target target, TargetOf(device_class));
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Queue> queue, Queue::Open(target.api, ordinal));
  const auto refuse = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(
        absl::StrCat(queue->facts().name, " cannot time code for ", target.name(), cause,
                     "\ntune on a machine that can, or build untimed with hone compile"));
  };
  if (!CanRun(queue->facts(), target)) return refuse("");
  queue->Time([] {});
  if (const absl::Status timed = queue->TakeStatus(); !timed.ok())
    return refuse(absl::StrCat(": ", timed.message()));
  return std::make_unique<GpuDevice>(target, queue);
}

}  // namespace hone::gpu
