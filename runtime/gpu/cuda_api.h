/* The part of CUDA's driver API that Hone uses, by the names of the symbols. Each returns a
   CUresult. A test holds these to cuda.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* CUDA_KERNEL_NODE_PARAMS_v1. */
typedef struct {
  void* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
} HoneKernelNode;

#define HONE_CUDA_FUNCTIONS(X)                                                                   \
  X(cuInit, unsigned)                                                                            \
  X(cuGetErrorName, int, const char**)                                                           \
  X(cuDeviceGetCount, int*)                                                                      \
  X(cuDeviceGet, int*, int)                                                                      \
  X(cuDeviceGetName, char*, int, int)                                                            \
  X(cuDeviceGetAttribute, int*, int, int)                                                        \
  X(cuDevicePrimaryCtxRetain, void**, int)                                                       \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                           \
  X(cuCtxPushCurrent_v2, void*)                                                                  \
  X(cuCtxPopCurrent_v2, void**)                                                                  \
  X(cuModuleLoadDataEx, void**, const void*, unsigned, int*, void**)                             \
  X(cuModuleUnload, void*)                                                                       \
  X(cuModuleGetFunction, void**, void*, const char*)                                             \
  X(cuFuncSetAttribute, void*, int, int)                                                         \
  X(cuMemAlloc_v2, uint64_t*, size_t)                                                            \
  X(cuMemFree_v2, uint64_t)                                                                      \
  X(cuMemcpyHtoDAsync_v2, uint64_t, const void*, size_t, void*)                                  \
  X(cuMemcpyDtoHAsync_v2, void*, uint64_t, size_t, void*)                                        \
  X(cuMemcpyDtoDAsync_v2, uint64_t, uint64_t, size_t, void*)                                     \
  X(cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    void*, void**, void**)                                                                       \
  X(cuStreamCreate, void**, unsigned)                                                            \
  X(cuStreamDestroy_v2, void*)                                                                   \
  X(cuStreamSynchronize, void*)                                                                  \
  X(cuStreamWaitEvent, void*, void*, unsigned)                                                   \
  X(cuStreamIsCapturing, void*, int*)                                                            \
  X(cuGraphCreate, void**, unsigned)                                                             \
  X(cuGraphAddKernelNode, void**, void*, void* const*, size_t, const HoneKernelNode*)            \
  X(cuGraphInstantiateWithFlags, void**, void*, unsigned long long)                              \
  X(cuGraphDestroy, void*)                                                                       \
  X(cuGraphLaunch, void*, void*)                                                                 \
  X(cuGraphExecDestroy, void*)                                                                   \
  X(cuEventCreate, void**, unsigned)                                                             \
  X(cuEventDestroy_v2, void*)                                                                    \
  X(cuEventRecord, void*, void*)                                                                 \
  X(cuEventSynchronize, void*)                                                                   \
  X(cuEventElapsedTime, float*, void*, void*)

#define HONE_CUDA_CONSTANTS(X)                          \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                        \
  X(CUDA_ERROR_NO_DEVICE, 100)                          \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)       \
  X(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)              \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)   \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)   \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(CU_JIT_ERROR_LOG_BUFFER, 5)                         \
  X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)              \
  X(CU_STREAM_NON_BLOCKING, 1)                          \
  X(CU_EVENT_DISABLE_TIMING, 2)
