/* Runs the calls of a plan. Libraries, workers and constant folding all run kernels through it. */
#pragma once

#include <stdint.h>

#include "runtime/cpu/pool.h"
#include "runtime/program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The state of one run, which the tables refer to by index. */
typedef struct {
  HonePool* pool;
  int32_t process;      /* the caller's id, by which the pool notices a fork */
  char* thread_scratch; /* `thread_scratch_bytes` for each thread of the pool */
  int64_t thread_scratch_bytes;
  void* const* buffers; /* by address */
  const int64_t* values;
  double* seconds; /* each call adds its time at its variant's `timer`; NULL to time nothing */
  /* If not NULL, gives a variant its buffers and scratch before it runs, or returns false. */
  bool (*prepare)(void* owner, const HoneVariant* variant);
  void* owner;
} HoneFrame;

/* The fault of a call that `prepare` refused. */
enum { kHoneNotPrepared = -1 };

const HoneVariant* hone_nearest_variant(const HoneCall* call, const int64_t* values);

/* Runs the calls in order, and returns `count`. If one has a fault that its fallback does not cure,
   it stops there, sets `fault` and returns that call's index. */
int64_t hone_execute(const HoneFrame* frame, const HoneCall* calls, int64_t count,
                     HoneFault* fault);

#ifdef __cplusplus
}
#endif
