/* Computes a run's values, and checks its sizes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/program.h"

typedef struct {
  char* text;
  size_t capacity;
} HoneMessage;

/* A formula that overflows is negative, as is every formula that uses it. */
void hone_evaluate_formulas(const HoneBlock* block, int64_t* values);

/* False, with a message, if the values do not meet the block's requirements. */
bool hone_check_requirements(const HoneProgram* program, const HoneBlock* block,
                             const int64_t* values, HoneMessage message);

/* Fills in the values of the first block, and -1 for the others. False, with a message, if the
   library does not take these shapes. `kept` has the extents of the states, or is NULL if they are
   empty. Without `shapes`, the inputs keep the sizes that `values` has. */
bool hone_resolve_shapes(const HoneProgram* program, const int64_t* const* shapes,
                         const int64_t* kept, int64_t* values, HoneMessage message);
