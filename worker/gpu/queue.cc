#include "worker/gpu/queue.h"

#include "base/status_macros.h"

namespace hone::gpu {
namespace {

HoneGpuAddress AddressOf(const DeviceMemory& memory) { return {memory.block.get(), memory.offset}; }

}  // namespace

absl::StatusOr<std::shared_ptr<Queue>> Queue::Open(Api api, int ordinal) {
  std::shared_ptr<Queue> queue(new Queue(api == Api::kCuda ? hone_cuda : hone_opencl));
  queue->driver_.open(&queue->gpu_, ordinal, nullptr);
  if (queue->gpu_.error[0] != 0) return absl::InvalidArgumentError(queue->gpu_.error);
  return queue;
}

absl::Status Queue::TakeStatus() {
  if (gpu_.error[0] == 0) return absl::OkStatus();
  const absl::Status status = absl::InternalError(gpu_.error);
  gpu_.error[0] = 0;
  return status;
}

std::shared_ptr<void> Queue::Own(void* object, void (*free)(HoneGpu*, void*)) {
  return {object, [self = shared_from_this(), free](void* old) { free(&self->gpu_, old); }};
}

DeviceMemory Queue::Allocate(int64_t bytes) {
  void* memory = driver_.allocate(&gpu_, bytes);
  if (gpu_.is_out_of_memory) throw std::bad_alloc();
  return {Own(memory, driver_.release), 0, bytes};
}

void Queue::Upload(const DeviceMemory& target, std::string_view bytes) {
  driver_.upload(&gpu_, AddressOf(target), bytes.data(), std::ssize(bytes));
  driver_.finish(&gpu_);
}

Bytes Queue::Download(const DeviceMemory& source) {
  Bytes bytes = Bytes::Allocate(source.bytes);
  driver_.download(&gpu_, bytes.mutable_data(), AddressOf(source), source.bytes);
  driver_.finish(&gpu_);
  return bytes;
}

absl::StatusOr<std::shared_ptr<const DeviceKernel>> Queue::Load(CompiledKernel compiled) {
  HoneGpu own = gpu_;  // for its error
  auto kernel = std::make_shared<LoadedKernel>();
  if (!compiled.steps.empty())
    kernel->module = Own(driver_.load(&own, compiled.object.c_str()), driver_.unload);
  for (const CompiledKernel::Step& step : compiled.steps) {
    kernel->functions.push_back(
        Own(driver_.find(&own, kernel->module.get(), step.symbol.c_str(), step.shared_bytes),
            driver_.forget));
  }
  if (own.error[0] != 0) return absl::InternalError(own.error);
  kernel->reads_operand = compiled.reads_operand;
  kernel->prepared = compiled.prepared;
  kernel->compiled = std::move(compiled);
  return kernel;
}

void Queue::Launch(const DeviceCall& call, const DeviceMemory& scratch,
                   const DeviceMemory& status) {
  const auto& kernel = static_cast<const LoadedKernel&>(*call.kernel);
  std::vector<HoneGpuAddress> buffers;
  for (const DeviceMemory& input : call.inputs) buffers.push_back(AddressOf(input));
  buffers.insert(buffers.end(), {AddressOf(call.result), AddressOf(scratch), AddressOf(status)});
  for (size_t i = 0; i < kernel.functions.size(); ++i) {
    const CompiledKernel::Step& step = kernel.compiled.steps[i];
    const HoneGpuLaunch launch = {kernel.functions[i].get(),
                                  step.work_items.value(),
                                  step.threads,
                                  step.shared_bytes,
                                  buffers.data(),
                                  std::ssize(buffers),
                                  0,
                                  kernel.compiled.sizes.data(),
                                  std::ssize(kernel.compiled.sizes)};
    driver_.launch(&gpu_, &launch);
  }
}

double Queue::Time(const std::function<void()>& launch) {
  if (!has_graphs()) {
    driver_.start_clock(&gpu_);
    launch();
    return driver_.stop_clock(&gpu_);
  }
  driver_.begin_graph(&gpu_);
  launch();
  const std::shared_ptr<void> graph = Own(driver_.end_graph(&gpu_), driver_.drop_graph);
  // The first replay uploads the graph, and keeps the device busy while the second is queued.
  driver_.replay(&gpu_, graph.get());
  driver_.start_clock(&gpu_);
  driver_.replay(&gpu_, graph.get());
  return driver_.stop_clock(&gpu_);
}

}  // namespace hone::gpu
