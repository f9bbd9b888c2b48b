#include "runtime/gpu/driver.h"
#include "runtime/system.h"

/* Of OpenCL 1.2, with what each returns. */
#define FUNCTIONS(X)                                                                              \
  X(clGetPlatformIDs, int32_t, uint32_t, void**, uint32_t*)                                       \
  X(clGetDeviceIDs, int32_t, void*, uint64_t, uint32_t, void**, uint32_t*)                        \
  X(clGetDeviceInfo, int32_t, void*, uint32_t, size_t, void*, size_t*)                            \
  X(clCreateContext, void*, const intptr_t*, uint32_t, void* const*, void*, void*, int32_t*)      \
  X(clRetainContext, int32_t, void*)                                                              \
  X(clReleaseContext, int32_t, void*)                                                             \
  X(clCreateCommandQueue, void*, void*, void*, uint64_t, int32_t*)                                \
  X(clReleaseCommandQueue, int32_t, void*)                                                        \
  X(clCreateProgramWithSource, void*, void*, uint32_t, const char**, const size_t*, int32_t*)     \
  X(clBuildProgram, int32_t, void*, uint32_t, void* const*, const char*, void*, void*)            \
  X(clGetProgramBuildInfo, int32_t, void*, void*, uint32_t, size_t, void*, size_t*)               \
  X(clReleaseProgram, int32_t, void*)                                                             \
  X(clCreateKernel, void*, void*, const char*, int32_t*)                                          \
  X(clReleaseKernel, int32_t, void*)                                                              \
  X(clSetKernelArg, int32_t, void*, uint32_t, size_t, const void*)                                \
  X(clCreateBuffer, void*, void*, uint64_t, size_t, void*, int32_t*)                              \
  X(clReleaseMemObject, int32_t, void*)                                                           \
  X(clEnqueueWriteBuffer, int32_t, void*, void*, uint32_t, size_t, size_t, const void*, uint32_t, \
    void*, void*)                                                                                 \
  X(clEnqueueReadBuffer, int32_t, void*, void*, uint32_t, size_t, size_t, void*, uint32_t, void*, \
    void*)                                                                                        \
  X(clEnqueueCopyBuffer, int32_t, void*, void*, void*, size_t, size_t, size_t, uint32_t, void*,   \
    void*)                                                                                        \
  X(clEnqueueNDRangeKernel, int32_t, void*, void*, uint32_t, const size_t*, const size_t*,        \
    const size_t*, uint32_t, void*, void*)                                                        \
  X(clFinish, int32_t, void*)

#define DECLARE(name, result, ...) typedef result name##Type(__VA_ARGS__);
#define NUMBER(name, ...) name##Number,
#define NAME(name, ...) #name,
FUNCTIONS(DECLARE)
enum { FUNCTIONS(NUMBER) };

enum {
  kGpuDevices = 1 << 2,
  kOtherDevices = 1 << 1 | 1 << 3, /* CPUs and accelerators */
  kComputeUnits = 0x1002,
  kLargestGroup = 0x1004,
  kFloatSupport = 0x101b,
  kCacheBytes = 0x101e,
  kLocalBytes = 0x1023,
  kDeviceName = 0x102b,
  kBuildLog = 0x1183,
  kRoundsDivisions = 1 << 7,
  kReadWrite = 1,
  kBlocking = 1,
  kAllocationFailure = -4,
  kInvalidGroupSize = -54,
  kInvalidBufferSize = -61,
  kMostListed = 16,
  kThreadsNeeded = 256,
};

#define RAW(name, ...) ((name##Type*)gpu->functions[name##Number])(__VA_ARGS__)
#define CALL(name, ...) (void)(!gpu->error[0] && Check(gpu, RAW(name, __VA_ARGS__), #name))
/* For those that return an object, and give their status through the last argument. */
#define CREATE(object, name, ...)                                      \
  do {                                                                 \
    int32_t status = 0;                                                \
    (object) = gpu->error[0] ? NULL : RAW(name, __VA_ARGS__, &status); \
    Check(gpu, status, #name);                                         \
  } while (0)

static bool Check(HoneGpu* gpu, int32_t status, const char* function) {
  if (status == 0) return true;
  if (!gpu->error[0])
    gpu->is_out_of_memory = status == kAllocationFailure || status == kInvalidBufferSize;
  if (status == kInvalidGroupSize) {
    hone_gpu_fail(gpu, "a kernel's work groups are too large for %s; tune the model on it",
                  gpu->name);
  }
  hone_gpu_fail(gpu, "%s failed with OpenCL's error %d", function, status);
  return false;
}

/* The GPUs of all platforms come first. */
static void FindDevice(HoneGpu* gpu, int32_t ordinal) {
  void* platforms[kMostListed];
  uint32_t platform_count = 0;
  if (RAW(clGetPlatformIDs, kMostListed, platforms, &platform_count) != 0) platform_count = 0;
  int32_t seen = 0;
  for (int round = 0; round < 2; ++round) {
    for (uint32_t i = 0; i < platform_count && i < kMostListed; ++i) {
      void* devices[kMostListed];
      uint32_t count = 0;
      if (RAW(clGetDeviceIDs, platforms[i], round == 0 ? kGpuDevices : kOtherDevices, kMostListed,
              devices, &count) != 0)
        continue;
      for (uint32_t k = 0; k < count && k < kMostListed; ++k) {
        if (seen++ == ordinal) gpu->device = devices[k];
      }
    }
  }
  if (!gpu->device)
    hone_gpu_fail(gpu, "there is no OpenCL device %d: the drivers show %d", ordinal, seen);
}

/* Of 4 or 8 bytes. */
static int64_t Number(HoneGpu* gpu, uint32_t property) {
  int64_t value = 0;
  CALL(clGetDeviceInfo, gpu->device, property, sizeof value, &value, NULL);
  return value;
}

static void Open(HoneGpu* gpu, int32_t ordinal, const HoneGpu* sibling) {
  static const char* const kNames[] = {FUNCTIONS(NAME) NULL};
  if (!hone_gpu_link(gpu, "libOpenCL.so.1", kNames, "OpenCL is not installed")) return;
  FindDevice(gpu, ordinal);
  char name[1024] = "";
  CALL(clGetDeviceInfo, gpu->device, kDeviceName, sizeof name - 1, name, NULL);
  snprintf(gpu->name, sizeof gpu->name, "%.127s", name);
  gpu->multiprocessors = (int32_t)Number(gpu, kComputeUnits);
  gpu->shared_bytes = Number(gpu, kLocalBytes);
  gpu->cache_bytes = Number(gpu, kCacheBytes);
  gpu->build_options = Number(gpu, kFloatSupport) & kRoundsDivisions
                           ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
                           : "-w";
  if (Number(gpu, kLargestGroup) < kThreadsNeeded) {
    hone_gpu_fail(gpu, "%s cannot run groups of %d work items", gpu->name, kThreadsNeeded);
  }
  if (sibling && !gpu->error[0]) {
    RAW(clRetainContext, gpu->context = sibling->context);
  } else {
    CREATE(gpu->context, clCreateContext, NULL, 1, &gpu->device, NULL, NULL);
  }
  CREATE(gpu->queue, clCreateCommandQueue, gpu->context, gpu->device, 0);
  gpu->own_queue = gpu->queue;
}

static void Close(HoneGpu* gpu) {
  if (gpu->queue) RAW(clReleaseCommandQueue, gpu->queue);
  if (gpu->context) RAW(clReleaseContext, gpu->context);
}

static void Unload(HoneGpu* gpu, void* module) {
  if (module) RAW(clReleaseProgram, module);
}

static void* Load(HoneGpu* gpu, const char* source) {
  void* program;
  CREATE(program, clCreateProgramWithSource, gpu->context, 1, &source, NULL);
  if (!program ||
      RAW(clBuildProgram, program, 1, &gpu->device, gpu->build_options, NULL, NULL) == 0)
    return program;
  char log[16384] = "";
  RAW(clGetProgramBuildInfo, program, gpu->device, kBuildLog, sizeof log - 1, log, NULL);
  hone_gpu_fail(gpu, "%s cannot compile a kernel%s: %s", gpu->name,
                strstr(source, "cl_khr_fp64") ? " that uses float64" : "", log);
  Unload(gpu, program);
  return NULL;
}

static void* Find(HoneGpu* gpu, void* module, const char* name, int64_t shared_bytes) {
  if (shared_bytes > gpu->shared_bytes)
    hone_gpu_fail(gpu, "%s has too little local memory; build for this device", gpu->name);
  void* function;
  CREATE(function, clCreateKernel, module, name);
  return function;
}

static void Forget(HoneGpu* gpu, void* function) {
  if (function) RAW(clReleaseKernel, function);
}

static void* Allocate(HoneGpu* gpu, int64_t bytes) {
  void* memory;
  CREATE(memory, clCreateBuffer, gpu->context, kReadWrite, bytes > 0 ? bytes : 1, NULL);
  return memory;
}

static void Release(HoneGpu* gpu, void* memory) {
  if (memory) RAW(clReleaseMemObject, memory);
}

static void Upload(HoneGpu* gpu, HoneGpuAddress target, const void* source, int64_t bytes) {
  if (bytes > 0)
    CALL(clEnqueueWriteBuffer, gpu->queue, target.memory, kBlocking, target.offset, bytes, source,
         0, NULL, NULL);
}

static void Download(HoneGpu* gpu, void* target, HoneGpuAddress source, int64_t bytes) {
  if (bytes > 0)
    CALL(clEnqueueReadBuffer, gpu->queue, source.memory, kBlocking, source.offset, bytes, target, 0,
         NULL, NULL);
}

static void Copy(HoneGpu* gpu, HoneGpuAddress target, HoneGpuAddress source, int64_t bytes) {
  if (bytes > 0)
    CALL(clEnqueueCopyBuffer, gpu->queue, source.memory, target.memory, source.offset,
         target.offset, bytes, 0, NULL, NULL);
}

static void Launch(HoneGpu* gpu, const HoneGpuLaunch* launch) {
  if (launch->blocks <= 0) return;
  if (launch->blocks > INT32_MAX) hone_gpu_fail(gpu, "a tensor is too large for one launch");
  uint32_t argument = 0;
  for (int64_t i = 0; i < launch->num_buffers; ++i) {
    CALL(clSetKernelArg, launch->function, argument++, sizeof(void*), &launch->buffers[i].memory);
    CALL(clSetKernelArg, launch->function, argument++, sizeof(int64_t), &launch->buffers[i].offset);
  }
  for (int64_t i = -1; i < launch->num_sizes; ++i) {
    CALL(clSetKernelArg, launch->function, argument++, sizeof(int64_t),
         i < 0 ? &launch->call : &launch->sizes[i]);
  }
  const size_t threads = launch->threads;
  const size_t all = threads * launch->blocks;
  CALL(clEnqueueNDRangeKernel, gpu->queue, launch->function, 1, NULL, &all, &threads, 0, NULL,
       NULL);
}

static void Finish(HoneGpu* gpu) { Check(gpu, RAW(clFinish, gpu->queue), "clFinish"); }

/* The host's clock, since with no graphs the cost of queueing is part of every run. */
static void StartClock(HoneGpu* gpu) {
  Finish(gpu);
  gpu->clock = NowNanoseconds();
}

static double StopClock(HoneGpu* gpu) {
  Finish(gpu);
  return (double)(NowNanoseconds() - gpu->clock) * 1e-9;
}

const HoneGpuDriver hone_opencl = {Open,   Close,    Load,    Unload,     Find,
                                   Forget, Allocate, Release, Upload,     Download,
                                   Copy,   Launch,   Finish,  StartClock, StopClock};
