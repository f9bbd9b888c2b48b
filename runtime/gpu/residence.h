/* A library's kernels and weights on a GPU, which all its contexts there share. */
#pragma once

#include "runtime/context.h"
#include "runtime/gpu/driver.h"

typedef struct HoneResidence {
  struct HoneResidence* next;
  int32_t ordinal;
  int32_t process; /* that made it; no driver survives a fork */
  int64_t users;
  HoneGpu gpu;
  void* weights;
  void* modules[]; /* by subgraph */
} HoneResidence;

static const char kHoneForkedMessage[] =
    "a GPU cannot be used after a fork; load the library only in the child";

static inline const HoneGpuDriver* Driver(void) {
  return hone_program.sm > 0 ? &hone_cuda : &hone_opencl;
}

/* Opens `gpu` too. If anything fails, `gpu` has the error, and the result may be NULL. */
HoneResidence* hone_residence_join(int32_t ordinal, HoneGpu* gpu);
void hone_residence_leave(HoneResidence* residence);
