/* A context, as the parts of a library's runtime share it. */
#pragma once

#include <stdatomic.h>

#include "runtime/executor.h"
#include "runtime/memory.h"
#include "runtime/program.h"
#include "runtime/shapes.h"

extern const HoneProgram hone_program __attribute__((visibility("hidden")));

typedef struct HoneDevice HoneDevice;

static inline int PortCount(void) {
  return hone_program.model.num_inputs + hone_program.model.num_outputs;
}

static inline bool HasRanges(void) {
  for (int64_t i = 0; i < hone_program.num_sizes; ++i) {
    if (hone_program.sizes[i].input >= 0) return true;
  }
  return false;
}

struct HoneContext {
  /* The process that is inside, or 0. A flag would stay set in a child forked during a run. */
  _Atomic int32_t entered_by;
  _Atomic(const char*) error; /* a constant, or `message` */
  char message[512];
  HoneDevice* device; /* of a GPU */
  int32_t threads;
  HoneFrame frame;
  HoneMemory memory;
  int64_t scratch_capacity; /* that the frame shares among the threads */
  char** bases;             /* by HoneAddress.base */
  void** buffers;           /* by address */
  int64_t* values;
  /* set_shapes computes here first, since the caller may pass it shapes that point into `values`.
   */
  int64_t* next_values;
  bool has_shapes;    /* whether `values` is valid */
  bool has_outputs;   /* whether the last call was a run that succeeded */
  bool data_chose;    /* whether the run has left the first block, whose sizes the caller chose */
  uint64_t seed;      /* as given */
  uint64_t entropy;   /* the seed, if one was given */
  uint64_t* draws;    /* by size, how often it has been drawn */
  int64_t* kept;      /* the extents of the states */
  bool has_state;     /* whether those are valid; an empty state is zeros, at its least sizes */
  bool state_changed; /* since `values` was computed */
  int64_t undo_bytes; /* of this run's log of what it has overwritten in the states */
};

/* Sets the last error, and returns the code. */
__attribute__((format(printf, 3, 4))) int hone_fail(HoneContext* context, int code,
                                                    const char* format, ...);

/* Each call of the interface holds the context between these. */
int hone_enter(HoneContext* context, int32_t process);
int hone_leave(HoneContext* context, int code);

int hone_fail_at_index(HoneContext* context, const HoneCall* call, int64_t index, int64_t extent);

/* Points a base at memory of the context's own. */
int hone_reserve_on_host(HoneContext* context, int64_t base, int64_t bytes, int64_t kept);
int hone_reserve_block(HoneContext* context, const HoneBlock* block);

/* Runs the program. The values of the first block are set, and the ports are bound. */
int hone_run_blocks(HoneContext* context);
