/* Runs the work items of a step on several threads. One caller at a time, which is thread 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/kernel_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { kHoneMaxThreads = 1024 };

typedef struct HonePool HonePool;

/* NULL if memory is short. If some threads cannot start, the others do their work. */
HonePool* hone_pool_create(int32_t threads, bool spin);
void hone_pool_destroy(HonePool* pool);

/* Comes before a series of steps. Thread i gets the scratch at `scratch + i * stride`. In a forked
   process (`process` is the caller's id), it also starts the threads again. */
void hone_pool_begin(HonePool* pool, int32_t process, char* scratch, int64_t stride);

/* Returns when all work items are done. The caller sets its own floating-point mode. */
void hone_pool_run(HonePool* pool, HoneStepFunction* step, void* const* buffers, int64_t items);

/* Whether a work item reported a fault since the last call. */
bool hone_pool_take_fault(HonePool* pool, HoneFault* fault);

#ifdef __cplusplus
}
#endif
