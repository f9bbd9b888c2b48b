// CUDA's driver API, for one device that interprets PTX. Work is done as it is queued.
//
//   HONE_EMULATOR_SM      its compute capability (default 80)
//   HONE_EMULATOR_QUICK   if set, it does not look for races
//   HONE_EMULATOR_COUNTS  a file that gets a line of JSON for each launch and each replay of a
//   graph HONE_EMULATOR_CLOCK   if set, events have times. Without them Hone cannot tune, so no
//   cache gets
//                         timings that mean nothing

#include <chrono>
#include <cstring>
#include <fstream>
#include <iostream>
#include <mutex>
#include <optional>

#include "runtime/gpu/cuda_api.h"
#include "tests/emulator/machine.h"

#define DECLARE(name, ...) extern "C" int name(__VA_ARGS__);
HONE_CUDA_FUNCTIONS(DECLARE)

namespace hone::emulator {
namespace {

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define DEFINE(name, value) [[maybe_unused]] constexpr int name = (value);
HONE_CUDA_CONSTANTS(DEFINE)
constexpr int kInvalidValue = 1;
constexpr int kInvalidContext = 201;
constexpr int kLaunchFailed = 719;
constexpr int kNotSupported = 801;
constexpr size_t kLargestAllocation = size_t{4} << 30;

using Graph = std::vector<Launch>;
using Event = std::chrono::steady_clock::time_point;

struct Stream {};

struct Device {
  std::mutex mutex;
  int users = 0;
  int failure = 0;  // which lasts as long as the context
  Allocations allocations;
};

Device& device = *new Device;  // libraries may outlive static destructors
thread_local int pushed = 0;

int Sm() {
  return std::getenv("HONE_EMULATOR_SM") != nullptr ? std::atoi(std::getenv("HONE_EMULATOR_SM"))
                                                    : 80;
}

int InContext(const std::function<void()>& work) {
  const std::lock_guard lock(device.mutex);
  if (pushed == 0 || device.users == 0) return kInvalidContext;
  try {
    if (device.failure == 0) work();
  } catch (const std::exception& fault) {
    std::cerr << "emulator: " << fault.what() << "\n";
    device.failure = kLaunchFailed;
  }
  return device.failure;
}

char* At(uint64_t address, size_t bytes) {
  Holding(device.allocations, address, bytes);
  return reinterpret_cast<char*>(address);
}

void Execute(const Launch& launch) {
  const char* file = std::getenv("HONE_EMULATOR_COUNTS");
  Counts counts;
  Run(launch, device.allocations, std::getenv("HONE_EMULATOR_QUICK") == nullptr,
      file != nullptr ? &counts : nullptr);
  if (file == nullptr) return;
  std::ofstream(file, std::ios::app)
      << R"({"kernel": ")" << launch.kernel->name << R"(", "bytes": )" << counts.bytes
      << R"(, "sector_bytes": )" << counts.sector_bytes << R"(, "shared_accesses": )"
      << counts.shared_accesses << R"(, "bank_conflicts": )" << counts.bank_conflicts << "}\n";
}

std::optional<Launch> LaunchOf(const HoneKernelNode& node) {
  Launch launch{static_cast<Kernel*>(node.function), node.grid[0], node.block[0],
                node.shared_bytes};
  if (launch.blocks == 0 || launch.threads % kWarp != 0 ||
      launch.threads > launch.kernel->most_threads ||
      launch.shared_bytes > launch.kernel->most_shared_bytes) {
    return std::nullopt;
  }
  for (size_t i = 0; i < launch.kernel->parameters.size(); ++i)
    launch.arguments.push_back(*static_cast<uint64_t*>(node.arguments[i]));
  return launch;
}

template <typename Object>
int Delete(void* object) {
  delete static_cast<Object*>(object);
  return object == nullptr ? kInvalidValue : InContext([] {});
}

}  // namespace
}  // namespace hone::emulator

// NOLINTNEXTLINE(google-build-using-namespace): the API's names are global.
using namespace hone::emulator;

int cuInit(unsigned) { return Sm() == 0 ? CUDA_ERROR_NO_DEVICE : 0; }

int cuGetErrorName(int error, const char** name) {
  *name = error == kLaunchFailed              ? "CUDA_ERROR_LAUNCH_FAILED"
          : error == kNotSupported            ? "CUDA_ERROR_NOT_SUPPORTED"
          : error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
                                              : "CUDA_ERROR_INVALID_VALUE";
  return 0;
}

int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* number, int ordinal) {
  return *number = ordinal, ordinal == 0 ? 0 : kInvalidValue;
}
int cuDeviceGetName(char* name, int size, int) { return std::strncpy(name, "Emulator", size), 0; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
  const std::map<int, int> values = {{CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 108},
                                     {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 40 << 20},
                                     {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, Sm() / 10},
                                     {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, Sm() % 10}};
  return *value = values.at(attribute), 0;
}

int cuDevicePrimaryCtxRetain(void** context, int) {
  const std::lock_guard lock(device.mutex);
  if (device.users++ == 0) device.failure = 0;
  return *context = &device, 0;
}

int cuDevicePrimaryCtxRelease_v2(int) {
  const std::lock_guard lock(device.mutex);
  if (--device.users == 0 && device.failure == 0 && !device.allocations.empty()) {
    std::cerr << "emulator: memory was never freed\n";
    std::abort();
  }
  if (device.users == 0) device.allocations.clear();
  return 0;
}

int cuCtxPushCurrent_v2(void*) { return ++pushed, 0; }
int cuCtxPopCurrent_v2(void**) { return --pushed, 0; }

int cuModuleLoadDataEx(void** module, const void* text, unsigned, int*, void**) {
  return InContext([&] {
    auto* parsed = new Module(Parse(static_cast<const char*>(text)));
    *module = parsed;
    if (parsed->sm > Sm()) throw Fault("the module is for a later GPU");
  });
}

int cuModuleUnload(void* module) { return Delete<Module>(module); }

int cuModuleGetFunction(void** function, void* module, const char* name) {
  return InContext([&] { *function = &static_cast<Module*>(module)->kernels.at(name); });
}

int cuFuncSetAttribute(void* function, int attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > (Sm() < 80 ? 64 : 99)
                                                                                  << 10)
    return kInvalidValue;
  return InContext([&] { static_cast<Kernel*>(function)->most_shared_bytes = value; });
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  if (bytes == 0 || bytes > kLargestAllocation)
    return bytes == 0 ? kInvalidValue : CUDA_ERROR_OUT_OF_MEMORY;
  return InContext([&] {
    // With a gap, so that an overrun meets no other allocation.
    *address = reinterpret_cast<uint64_t>(
        std::memset(std::aligned_alloc(256, bytes / 256 * 256 + 4096), -1, bytes));
    device.allocations[*address] = bytes;
  });
}

int cuMemFree_v2(uint64_t address) {
  return InContext([&] {
    std::free(At(address, 1));
    device.allocations.erase(address);
  });
}

int cuMemcpyHtoDAsync_v2(uint64_t target, const void* source, size_t bytes, void*) {
  return InContext([&] { std::memcpy(At(target, bytes), source, bytes); });
}

int cuMemcpyDtoHAsync_v2(void* target, uint64_t source, size_t bytes, void*) {
  return InContext([&] { std::memcpy(target, At(source, bytes), bytes); });
}

int cuMemcpyDtoDAsync_v2(uint64_t target, uint64_t source, size_t bytes, void*) {
  return InContext([&] { std::memcpy(At(target, bytes), At(source, bytes), bytes); });
}

int cuLaunchKernel(void* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned shared_bytes, void*, void** arguments, void**) {
  const std::optional<Launch> launch =
      LaunchOf({function, {blocks}, {threads}, shared_bytes, arguments});
  return launch ? InContext([&] { Execute(*launch); }) : kInvalidValue;
}

int cuStreamCreate(void** stream, unsigned flags) {
  return flags != CU_STREAM_NON_BLOCKING ? kNotSupported : InContext([&] { *stream = new Stream; });
}

int cuStreamDestroy_v2(void* stream) { return Delete<Stream>(stream); }
int cuStreamSynchronize(void*) {
  return InContext([] {});
}
int cuStreamWaitEvent(void*, void*, unsigned) {
  return InContext([] {});
}

// A test gives this number for a stream that is being captured.
int cuStreamIsCapturing(void* stream, int* status) {
  return InContext([&] { *status = reinterpret_cast<uintptr_t>(stream) == 99 ? 1 : 0; });
}

int cuGraphCreate(void** graph, unsigned) {
  return InContext([&] { *graph = new Graph; });
}

// Only chains. A node's handle is its number, from 1.
int cuGraphAddKernelNode(void** node, void* graph, void* const* before, size_t count,
                         const HoneKernelNode* kernel) {
  auto& chain = *static_cast<Graph*>(graph);
  const std::optional<Launch> launch = LaunchOf(*kernel);
  if (!launch || (count == 1 ? reinterpret_cast<size_t>(*before) : 0) != chain.size())
    return kInvalidValue;
  chain.push_back(*launch);
  return InContext([&] { *node = reinterpret_cast<void*>(chain.size()); });
}

int cuGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long) {
  return InContext([&] { *executable = new Graph(*static_cast<Graph*>(graph)); });
}

int cuGraphDestroy(void* graph) { return Delete<Graph>(graph); }
int cuGraphExecDestroy(void* graph) { return Delete<Graph>(graph); }

int cuGraphLaunch(void* graph, void*) {
  return InContext([&] {
    if (const char* file = std::getenv("HONE_EMULATOR_COUNTS")) {
      std::ofstream(file, std::ios::app)
          << R"({"graph": )" << static_cast<Graph*>(graph)->size() << "}\n";
    }
    for (const Launch& launch : *static_cast<Graph*>(graph)) Execute(launch);
  });
}

int cuEventCreate(void** event, unsigned) {
  return InContext([&] { *event = new Event; });
}
int cuEventDestroy_v2(void* event) { return Delete<Event>(event); }
int cuEventRecord(void* event, void*) {
  return InContext([&] { *static_cast<Event*>(event) = Event::clock::now(); });
}
int cuEventSynchronize(void*) {
  return InContext([] {});
}

int cuEventElapsedTime(float* milliseconds, void* start, void* stop) {
  *milliseconds = std::chrono::duration<float, std::milli>(*static_cast<Event*>(stop) -
                                                           *static_cast<Event*>(start))
                      .count();
  return std::getenv("HONE_EMULATOR_CLOCK") != nullptr ? 0 : kNotSupported;
}
