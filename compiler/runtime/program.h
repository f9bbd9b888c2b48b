/* The tables that describe one model to the runtime. The compiler writes them into each library.
   Their layout is the same on all supported architectures. */
#pragma once

#include <stdint.h>

#include "compiler/runtime/hone_model.h"
#include "compiler/runtime/kernel_abi.h"

/* What an address counts from. The inputs and then the outputs follow these. */
enum { kHoneBaseNull, kHoneBaseWeights, kHoneBaseArena, kHoneBaseFirstPort };

typedef struct {
  int64_t base;
  int64_t offset;
} HoneAddress;

typedef struct {
  HoneStepFunction* function;
  int64_t tasks;
} HoneStep;

typedef struct {
  const HoneStep* steps;
  int64_t num_steps;
  int64_t first_address; /* of its buffers, which are consecutive */
  int64_t subgraph;
  const char* index_name; /* the tensor to blame for an index out of range */
} HoneCall;

typedef struct {
  int64_t bytes;
  int64_t alignment;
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
  int64_t weight_bytes;
  int64_t arena_bytes;          /* with the shared scratch; a multiple of 64 */
  int64_t thread_scratch_bytes; /* a multiple of 64 */
} HoneProgram;
