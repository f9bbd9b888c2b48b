/* The tables that describe one model to the runtime. The compiler writes them into each library.
   Their layout is the same on all supported architectures. */
#pragma once

#include <stdint.h>

#include "runtime/hone_model.h"
#include "runtime/kernel_abi.h"

/* What an address counts from. The inputs and then the outputs follow these. */
enum { kHoneBaseNull, kHoneBaseWeights, kHoneBaseArena, kHoneBaseValues, kHoneBaseFirstPort };

typedef struct {
  int64_t base;
  int64_t offset;
} HoneAddress;

/* A context holds values: a run's sizes, and then the result of each formula. A field that is said
   to be a value holds its place among them. */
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
  int64_t input; /* where it is read */
  int64_t axis;
} HoneSize;

typedef struct {
  int64_t condition; /* a value, which must not be negative */
  const char* message;
} HoneRequirement;

typedef struct {
  HoneStepFunction* function;
  int64_t tasks; /* a value */
} HoneStep;

typedef struct {
  const HoneStep* steps;
  int64_t num_steps;
  int64_t first_address; /* of its buffers, which are consecutive */
  int64_t subgraph;
  int64_t distance; /* a value; of a call's variants, that with the least runs */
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
  int64_t first_extent; /* a value, which the others follow */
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
