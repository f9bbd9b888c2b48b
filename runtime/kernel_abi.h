/* What generated code and the runtime know of each other. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  kHoneBadIndex = 1,   /* the kernel went on with index 0; the valid range is [-extent, extent) */
  kHoneUnsuitableData, /* for the kernel's algorithm, so its result must be computed directly */
};

/* A kernel writes this, and goes on. Every thread has its own. */
typedef struct {
  int64_t failed; /* one of the above, or 0 */
  int64_t value;
  int64_t extent;
} HoneFault;

/* Runs the work items [begin, end) of one step. They are independent; steps run in order.
   `buffers` holds the subgraph's operands, its prepared constants, its result, its shared scratch
   and the run's int64 sizes, in that order. Scratch is aligned to 64 bytes and need not be
   initialised. */
typedef void HoneStepFunction(void* const* buffers, int64_t begin, int64_t end,
                              void* thread_scratch, HoneFault* fault);

enum { kHoneSortScratch = 6 };

/* Generated code may call this, memcpy, memset and libm. It fills `order` with the positions of the
   `wanted` smallest keys, from the smallest up, and with 0 if they run out. Ties keep their order.
   `scratch` has kHoneSortScratch elements for each that is wanted. */
void hone_argsort(const int64_t* keys, int64_t count, int64_t* order, int64_t wanted,
                  int64_t* scratch);

#ifdef __cplusplus
}
#endif
