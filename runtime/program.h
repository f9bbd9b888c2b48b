/* The tables that describe one model to the runtime. The compiler fills these structs and copies
   their bytes into a library, so they must have no padding, and one layout on all architectures. */
#pragma once

#include <stdint.h>

#include "runtime/hone_model.h"
#include "runtime/kernel_abi.h"

/* A run has an array of values: its sizes, and then the result of each formula. A field marked
   "a value" is an index into that array. */

/* What an address is relative to. The inputs and then the outputs start at kHoneBaseFirstPort, and
   the arenas and the variables follow them. */
enum {
  kHoneBaseNull,
  kHoneBaseWeights,
  kHoneBaseValues,
  kHoneBaseSharedScratch,
  kHoneBaseThreadScratch,
  kHoneBaseUndo,
  kHoneBaseFirstPort
};

typedef struct {
  int64_t base;
  int64_t offset; /* a value */
} HoneAddress;

typedef struct {
  int64_t base;
  int64_t bytes;
} HoneReservation;

enum { kHoneConstant, kHoneAdd, kHoneMultiply, kHoneDivide, kHoneMinimum, kHoneMaximum };

typedef struct {
  int64_t operation;
  int64_t left; /* an earlier value, or the constant itself */
  int64_t right;
  int64_t result; /* a value */
} HoneFormula;

typedef struct {
  const char* name;
  int64_t min;
  int64_t max;
  int64_t input; /* whose shape gives it, on this axis; -1 if none does */
  int64_t axis;
  int64_t kept; /* or else, its place among the extents of the states; -1 if it is not one */
} HoneSize;

typedef struct {
  int64_t base;
  int64_t element_bytes;
  int64_t axis;         /* which its variable has first */
  int64_t first_kept;   /* among the extents that a context keeps for all states */
  int64_t first_extent; /* a value: as a run needs it */
  int64_t first_next;   /* a value: as a run leaves it */
} HoneState;

typedef struct {
  int64_t condition; /* a value, which must not be negative */
  const char* message;
  const int64_t* sizes; /* to show with the message, up to a -1 */
} HoneRequirement;

typedef struct {
  HoneStepFunction* function;
  int64_t work_items;   /* a value */
  int64_t gpu_function; /* on a GPU, in place of `function` */
} HoneStep;

typedef struct {
  const char* name;
  int64_t subgraph; /* whose source has it */
  int64_t threads;
  int64_t shared_bytes;
  int64_t num_sizes;
} HoneGpuFunction;

typedef struct {
  const HoneStep* steps;
  int64_t num_steps;
  int64_t first_address; /* of its buffers, which are consecutive */
  int64_t timer;    /* where a timed run adds its seconds; in a library, its subgraph's index */
  int64_t distance; /* a value; the variant with the least distance runs */
  /* Only libraries have the rest. */
  int64_t num_addresses;
  int64_t shared_scratch_bytes; /* a value */
  int64_t thread_scratch_bytes; /* a value, and a multiple of 64 */
} HoneVariant;

typedef struct {
  const HoneVariant* variants;
  int64_t num_variants;
  const HoneVariant* fallback; /* for data that do not suit a variant; NULL if all data do */
  const char* index_name;      /* the tensor to blame for an index out of range */
} HoneCall;

/* As in proto/hone/v1/plan.proto. */
enum { kHoneStore = 1, kHoneRead, kHoneAssign, kHoneDraw, kHoneSeededDraw };

typedef struct {
  int64_t kind;
  int64_t target; /* the base of a store, and otherwise a size */
  HoneAddress source;
  int64_t value;     /* a value */
  int64_t offset;    /* a value */
  int64_t room;      /* a value: what to reserve for a variable that the store leaves empty */
  HoneAddress rows;  /* the base is null unless it is a store of rows */
  int64_t sequences; /* a value */
} HoneTransfer;

/* A basic block. A run goes through its parts in this order. */
typedef struct {
  const HoneFormula* formulas;
  int64_t num_formulas;
  const HoneRequirement* requirements;
  int64_t num_requirements;
  const HoneReservation* reservations; /* whose bytes are values */
  int64_t num_reservations;
  const HoneCall* calls;
  int64_t num_calls;
  const HoneTransfer* transfers;
  int64_t num_transfers;
  int64_t condition; /* a value; if it is above 0, the next block follows */
  int64_t otherwise;
} HoneBlock;

typedef struct {
  int64_t bytes; /* a value */
  int64_t room;  /* a value: the bytes that kernels may touch, even if it is empty */
  int64_t alignment;
  int64_t first_extent; /* a value; the other extents are the next values */
  int64_t is_late;      /* whether its size is known only during a run, when a block reserves it */
} HonePortLayout;

typedef struct {
  HoneModel model;
  const char* features;
  int64_t threads;
  int64_t num_subgraphs;
  const HonePortLayout* ports; /* the inputs and then the outputs */
  const HoneBlock* blocks;
  int64_t num_blocks;
  const HoneAddress* addresses;
  int64_t num_addresses;
  int64_t num_bases;
  /* The most that these bases can need, where the sizes' bounds tell: for each thread, in the case
     of its scratch. Contexts start with that much, so that their runs never allocate. */
  const HoneReservation* bounds;
  int64_t num_bounds;
  const char* weights;
  int64_t weight_bytes; /* without those of the fallbacks, which follow */
  const HoneSize* sizes;
  int64_t num_sizes;
  int64_t num_values;
  const HoneState* states;
  int64_t num_kept; /* the extents of all states */
  /* Only for a GPU. */
  int64_t sm;                 /* the least that can run it; 0 for OpenCL */
  const char* const* sources; /* by subgraph; NULL where one has nothing to do */
  const HoneGpuFunction* functions;
  int64_t num_functions;
  int64_t checks_indices; /* whether any kernel may find one out of range */
} HoneProgram;
