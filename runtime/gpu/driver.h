/* CUDA and OpenCL behind one set of calls, for libraries and workers alike. Both are found with
   dlopen, so nothing of theirs is needed to build Hone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In a device's memory, and all zeros at first. The first thread that meets an index out of range
   fills it in, and goes on with index 0. */
typedef struct {
  int64_t failed;
  int64_t call;
  int64_t value;
  int64_t extent;
  int64_t spare[2]; /* for loads whose results are discarded */
} HoneGpuStatus;

typedef struct {
  void* memory; /* a CUdeviceptr or a cl_mem */
  int64_t offset;
} HoneGpuAddress;

/* A function's arguments are its buffers, the call and the sizes. The buffers are the subgraph's
   operands, its prepared constants, its result, its scratch and the status. Each of 16 bytes or
   more is aligned to 16. In OpenCL, a buffer is two arguments: the memory and the offset. */
typedef struct {
  void* function;
  int64_t blocks;
  int64_t threads;
  int64_t shared_bytes;
  const HoneGpuAddress* buffers;
  int64_t num_buffers;
  int64_t call;
  const int64_t* sizes;
  int64_t num_sizes;
} HoneGpuLaunch;

/* One user's queue to a device, for one thread at a time. After a call has failed, the others do
   nothing but free, until the user empties `error`. */
typedef struct {
  char error[400];
  bool is_out_of_memory; /* whether that is the error */

  char name[128];
  int32_t sm; /* as in sm_80; 0 for OpenCL */
  int32_t multiprocessors;
  int64_t shared_bytes; /* of a block; 0 for CUDA, where `sm` tells */
  int64_t cache_bytes;

  /* The driver's own. */
  void* device;
  void* context;
  void* own_queue;
  void* queue;
  void* events[3];
  void* recording;
  void* last_node;
  int64_t clock;
  const char* build_options;
  void (*functions[40])(void);
} HoneGpu;

/* Work is queued in order. A download is complete after `finish`. */
typedef struct {
  /* The struct starts as zeros. Memory and modules of the `sibling`, if any, work here too. */
  void (*open)(HoneGpu* gpu, int32_t ordinal, const HoneGpu* sibling);
  void (*close)(HoneGpu* gpu);

  void* (*load)(HoneGpu* gpu, const char* source);
  void (*unload)(HoneGpu* gpu, void* module);
  /* The function belongs to this queue. */
  void* (*find)(HoneGpu* gpu, void* module, const char* name, int64_t shared_bytes);
  void (*forget)(HoneGpu* gpu, void* function);

  void* (*allocate)(HoneGpu* gpu, int64_t bytes);
  void (*release)(HoneGpu* gpu, void* memory);
  void (*upload)(HoneGpu* gpu, HoneGpuAddress target, const void* source, int64_t bytes);
  void (*download)(HoneGpu* gpu, void* target, HoneGpuAddress source, int64_t bytes);
  void (*copy)(HoneGpu* gpu, HoneGpuAddress target, HoneGpuAddress source, int64_t bytes);

  void (*launch)(HoneGpu* gpu, const HoneGpuLaunch* launch);
  void (*finish)(HoneGpu* gpu);
  void (*start_clock)(HoneGpu* gpu);
  double (*stop_clock)(HoneGpu* gpu); /* waits, and gives seconds */

  /* Only CUDA has the rest. Launches between the first two are recorded, and do not run. */
  void (*begin_graph)(HoneGpu* gpu);
  void* (*end_graph)(HoneGpu* gpu);
  void (*replay)(HoneGpu* gpu, void* graph);
  void (*drop_graph)(HoneGpu* gpu, void* graph);
  /* What is queued from now on goes to this stream, and follows all that was queued before. Fails
     for a stream that is being captured. */
  void (*use_stream)(HoneGpu* gpu, void* stream);
} HoneGpuDriver;

extern const HoneGpuDriver hone_cuda;
extern const HoneGpuDriver hone_opencl;

/* For the drivers. Keeps an earlier error. */
__attribute__((format(printf, 2, 3))) void hone_gpu_fail(HoneGpu* gpu, const char* format, ...);
/* Fills `functions` from a list of names that ends with NULL. */
bool hone_gpu_link(HoneGpu* gpu, const char* library, const char* const* names,
                   const char* missing);

#ifdef __cplusplus
}
#endif
