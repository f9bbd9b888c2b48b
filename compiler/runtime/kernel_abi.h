/* What generated code and the runtime know of each other. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel writes this when an index is out of range, and goes on with index 0. Every thread has
   its own. The valid range is [-extent, extent). */
typedef struct {
  int64_t failed; /* set to 1 */
  int64_t value;
  int64_t extent;
} HoneIndexFault;

/* Runs tasks [begin, end) of one step. Tasks are independent; steps run one after another.
   `buffers` holds the subgraph's operands, its prepared constants, its result, its shared scratch
   and the run's int64 sizes, in that order. Scratch is aligned to 64 bytes and need not be
   initialised. */
typedef void HoneStepFunction(void* const* buffers, int64_t begin, int64_t end,
                              void* thread_scratch, HoneIndexFault* fault);

/* Generated code may call this, memcpy, memset and libm. It fills `order` with the positions of
   the keys from smallest to largest; ties keep their order. */
void hone_argsort(const int64_t* keys, int64_t* order, int64_t count);

#ifdef __cplusplus
}
#endif
