#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/driver.h"

#define DECLARE(name, ...) typedef int name##Type(__VA_ARGS__);
#define NUMBER(name, ...) name##Number,
#define NAME(name, ...) #name,
#define DEFINE(name, value) name = (value),
HONE_CUDA_FUNCTIONS(DECLARE)
enum { HONE_CUDA_FUNCTIONS(NUMBER) kFunctionCount };
enum { HONE_CUDA_CONSTANTS(DEFINE) };
_Static_assert(kFunctionCount * sizeof(void*) <= sizeof((HoneGpu*)0)->functions, "room for all");

enum { kStart, kStop, kOrder }; /* the events */

#define RAW(name, ...) ((name##Type*)gpu->functions[name##Number])(__VA_ARGS__)
/* In the device's primary context, which the caller's own CUDA code shares. */
#define ALWAYS(name, ...) (Enter(gpu), Leave(gpu, RAW(name, __VA_ARGS__), #name))
#define CALL(name, ...) (!gpu->error[0] && ALWAYS(name, __VA_ARGS__))

static void Enter(HoneGpu* gpu) {
  if (gpu->context) RAW(cuCtxPushCurrent_v2, gpu->context);
}

static bool Leave(HoneGpu* gpu, int result, const char* function) {
  void* popped;
  if (gpu->context) RAW(cuCtxPopCurrent_v2, &popped);
  if (result == 0) return true;
  const char* name = NULL;
  RAW(cuGetErrorName, result, &name);
  if (!gpu->error[0]) gpu->is_out_of_memory = result == CUDA_ERROR_OUT_OF_MEMORY;
  hone_gpu_fail(gpu, "%s failed with %s", function, name ? name : "an unknown error");
  return false;
}

static int Attribute(HoneGpu* gpu, int device, int attribute) {
  int value = 0;
  (void)CALL(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

static void Open(HoneGpu* gpu, int32_t ordinal, const HoneGpu* sibling) {
  (void)sibling;
  static const char* const kNames[] = {HONE_CUDA_FUNCTIONS(NAME) NULL};
  if (!hone_gpu_link(gpu, "libcuda.so.1", kNames, "NVIDIA's driver is not installed")) return;
  int count = 0;
  const int result = RAW(cuInit, 0);
  if (result != CUDA_ERROR_NO_DEVICE && Leave(gpu, result, "cuInit"))
    (void)CALL(cuDeviceGetCount, &count);
  if (ordinal >= count)
    hone_gpu_fail(gpu, "there is no CUDA device %d: the driver shows %d", ordinal, count);
  int device = 0;
  void* context = NULL;
  if (!CALL(cuDeviceGet, &device, ordinal) ||
      !CALL(cuDeviceGetName, gpu->name, sizeof gpu->name - 1, device) ||
      !CALL(cuDevicePrimaryCtxRetain, &context, device)) {
    return;
  }
  gpu->device = (void*)(intptr_t)device;
  gpu->context = context;
  gpu->sm = 10 * Attribute(gpu, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
            Attribute(gpu, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  gpu->multiprocessors = Attribute(gpu, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  gpu->cache_bytes = Attribute(gpu, device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  (void)CALL(cuStreamCreate, &gpu->own_queue, CU_STREAM_NON_BLOCKING);
  gpu->queue = gpu->own_queue;
  for (int i = kStart; i <= kOrder; ++i) {
    (void)CALL(cuEventCreate, &gpu->events[i], i == kOrder ? CU_EVENT_DISABLE_TIMING : 0);
  }
}

static void Close(HoneGpu* gpu) {
  if (!gpu->context) return;
  for (int i = kStart; i <= kOrder; ++i) {
    if (gpu->events[i]) ALWAYS(cuEventDestroy_v2, gpu->events[i]);
  }
  if (gpu->own_queue) ALWAYS(cuStreamDestroy_v2, gpu->own_queue);
  RAW(cuDevicePrimaryCtxRelease_v2, (int)(intptr_t)gpu->device);
}

static void* Load(HoneGpu* gpu, const char* source) {
  if (gpu->error[0]) return NULL;
  char log[300] = "";
  int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, (void*)(sizeof log - 1)};
  void* module = NULL;
  Enter(gpu);
  const int result = RAW(cuModuleLoadDataEx, &module, source, 2, options, values);
  if (result != 0 && log[0]) hone_gpu_fail(gpu, "the driver cannot compile a kernel: %s", log);
  return Leave(gpu, result, "cuModuleLoadDataEx") ? module : NULL;
}

static void Unload(HoneGpu* gpu, void* module) {
  if (module) ALWAYS(cuModuleUnload, module);
}

static void* Find(HoneGpu* gpu, void* module, const char* name, int64_t shared_bytes) {
  enum { kSharedBytesUnasked = 48 << 10 };
  void* function = NULL;
  if (CALL(cuModuleGetFunction, &function, module, name) && shared_bytes > kSharedBytesUnasked) {
    (void)CALL(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               (int)shared_bytes);
  }
  return function;
}

static void Forget(HoneGpu* gpu, void* function) { (void)gpu, (void)function; }

static void* Allocate(HoneGpu* gpu, int64_t bytes) {
  uint64_t memory = 0;
  return CALL(cuMemAlloc_v2, &memory, bytes > 0 ? bytes : 1) ? (void*)memory : NULL;
}

static void Release(HoneGpu* gpu, void* memory) {
  if (!memory) return;
  ALWAYS(cuStreamSynchronize, gpu->queue);
  ALWAYS(cuMemFree_v2, (uint64_t)memory);
}

static uint64_t PointerOf(HoneGpuAddress address) {
  return (uint64_t)address.memory + address.offset;
}

static void Upload(HoneGpu* gpu, HoneGpuAddress target, const void* source, int64_t bytes) {
  if (bytes > 0) (void)CALL(cuMemcpyHtoDAsync_v2, PointerOf(target), source, bytes, gpu->queue);
}

static void Download(HoneGpu* gpu, void* target, HoneGpuAddress source, int64_t bytes) {
  if (bytes > 0) (void)CALL(cuMemcpyDtoHAsync_v2, target, PointerOf(source), bytes, gpu->queue);
}

static void Copy(HoneGpu* gpu, HoneGpuAddress target, HoneGpuAddress source, int64_t bytes) {
  if (bytes > 0)
    (void)CALL(cuMemcpyDtoDAsync_v2, PointerOf(target), PointerOf(source), bytes, gpu->queue);
}

static void Launch(HoneGpu* gpu, const HoneGpuLaunch* launch) {
  if (launch->blocks <= 0) return;
  if (launch->blocks > INT32_MAX) hone_gpu_fail(gpu, "a tensor is too large for one launch");
  const int64_t count = launch->num_buffers + 1 + launch->num_sizes;
  uint64_t values[count];
  void* arguments[count];
  for (int64_t i = 0; i < count; ++i) {
    const int64_t size = i - launch->num_buffers - 1;
    values[i] = size >= 0    ? launch->sizes[size]
                : size == -1 ? launch->call
                             : (int64_t)PointerOf(launch->buffers[i]);
    arguments[i] = &values[i];
  }
  if (gpu->recording) {
    const HoneKernelNode node = {launch->function,
                                 {launch->blocks, 1, 1},
                                 {launch->threads, 1, 1},
                                 launch->shared_bytes,
                                 arguments};
    void* const before = gpu->last_node;
    (void)CALL(cuGraphAddKernelNode, &gpu->last_node, gpu->recording, before ? &before : NULL,
               before ? 1 : 0, &node);
  } else {
    (void)CALL(cuLaunchKernel, launch->function, launch->blocks, 1, 1, launch->threads, 1, 1,
               launch->shared_bytes, gpu->queue, arguments, NULL);
  }
}

/* Also after an error, since a download may still be writing to the caller's memory. */
static void Finish(HoneGpu* gpu) { ALWAYS(cuStreamSynchronize, gpu->queue); }

static void StartClock(HoneGpu* gpu) { (void)CALL(cuEventRecord, gpu->events[kStart], gpu->queue); }

static double StopClock(HoneGpu* gpu) {
  float milliseconds = 0;
  (void)CALL(cuEventRecord, gpu->events[kStop], gpu->queue);
  (void)CALL(cuEventSynchronize, gpu->events[kStop]);
  (void)CALL(cuEventElapsedTime, &milliseconds, gpu->events[kStart], gpu->events[kStop]);
  return milliseconds * 1e-3;
}

/* Node by node, since a capture would fail if another thread waited for the device meanwhile. */
static void BeginGraph(HoneGpu* gpu) {
  gpu->last_node = NULL;
  if (!CALL(cuGraphCreate, &gpu->recording, 0)) gpu->recording = NULL;
}

static void* EndGraph(HoneGpu* gpu) {
  void* graph = NULL;
  if (!CALL(cuGraphInstantiateWithFlags, &graph, gpu->recording, 0)) graph = NULL;
  if (gpu->recording) ALWAYS(cuGraphDestroy, gpu->recording);
  gpu->recording = NULL;
  return graph;
}

static void Replay(HoneGpu* gpu, void* graph) { (void)CALL(cuGraphLaunch, graph, gpu->queue); }

static void DropGraph(HoneGpu* gpu, void* graph) {
  if (graph) ALWAYS(cuGraphExecDestroy, graph);
}

static void UseStream(HoneGpu* gpu, void* stream) {
  if (stream == gpu->queue) return;
  int capture = 0;
  if (stream != gpu->own_queue && (!CALL(cuStreamIsCapturing, stream, &capture) || capture)) {
    hone_gpu_fail(gpu, "the stream is being captured, and a run is a graph of its own");
    return;
  }
  ALWAYS(cuEventRecord, gpu->events[kOrder], gpu->queue);
  ALWAYS(cuStreamWaitEvent, stream, gpu->events[kOrder], 0);
  gpu->queue = stream;
}

const HoneGpuDriver hone_cuda = {Open,       Close,    Load,    Unload,     Find,
                                 Forget,     Allocate, Release, Upload,     Download,
                                 Copy,       Launch,   Finish,  StartClock, StopClock,
                                 BeginGraph, EndGraph, Replay,  DropGraph,  UseStream};
