/* The tables that describe one model to the runtime. The compiler fills these structs and copies
   their bytes into a library, so they must have no padding, and one layout on all architectures. */
#pragma once

#include <stdint.h>

#include "runtime/hone_model.h"
#include "runtime/kernel_abi.h"

/* What an address is relative to. The inputs and then the outputs start at kHoneBaseFirstPort. */
enum { kHoneBaseNull, kHoneBaseWeights, kHoneBaseArena, kHoneBaseValues, kHoneBaseFirstPort };

typedef struct {
  int64_t base;
  int64_t offset;
} HoneAddress;

/* A run has an array of values: its sizes, and then the result of each formula. A field marked
   "a value" is an index into that array. */
enum { kHoneConstant, kHoneAdd, kHoneMultiply, kHoneDivide, kHoneMinimum, kHoneMaximum };

typedef struct {
  int64_t operation;
  int64_t left; /* an earlier value, or the constant itself */
  int64_t right;
} HoneFormula;

typedef struct {
  const char* name;
  int64_t min;
  int64_t max;
  int64_t input; /* whose shape gives it, on this axis */
  int64_t axis;
} HoneSize;

typedef struct {
  int64_t condition; /* a value, which must not be negative */
  const char* message;
} HoneRequirement;

typedef struct {
  HoneStepFunction* function;
  int64_t work_items; /* a value */
} HoneStep;

typedef struct {
  const HoneStep* steps;
  int64_t num_steps;
  int64_t first_address; /* of its buffers, which are consecutive */
  int64_t timer;    /* where a timed run adds its seconds; in a library, its subgraph's index */
  int64_t distance; /* a value; the variant with the least distance runs */
} HoneVariant;

typedef struct {
  const HoneVariant* variants;
  int64_t num_variants;
  const HoneVariant* fallback; /* for data that do not suit a variant; NULL if all data do */
  const char* index_name;      /* the tensor to blame for an index out of range */
} HoneCall;

typedef struct {
  int64_t bytes; /* a value */
  int64_t alignment;
  int64_t first_extent; /* a value; the other extents are the next values */
} HonePortLayout;

typedef struct {
  HoneModel model;
  const char* features;
  int64_t threads;
  int64_t num_subgraphs;
  const HonePortLayout* ports; /* the inputs and then the outputs */
  const HoneCall* calls;
  int64_t num_calls;
  const HoneAddress* addresses;
  int64_t num_addresses;
  const char* weights;
  int64_t weight_bytes;         /* without those of the fallbacks, which follow */
  int64_t arena_bytes;          /* with the shared scratch; a multiple of 64 */
  int64_t thread_scratch_bytes; /* a multiple of 64 */
  const HoneSize* sizes;
  int64_t num_sizes;
  const HoneFormula* formulas;
  int64_t num_formulas;
  const HoneRequirement* requirements;
  int64_t num_requirements;
} HoneProgram;
