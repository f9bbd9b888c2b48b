/* Computes a run's values from the shapes of its inputs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "runtime/program.h"

typedef struct {
  char* text;
  size_t capacity;
} HoneMessage;

/* Fills in the values after the sizes. */
void hone_evaluate_formulas(const HoneProgram* program, int64_t* values);

/* Fills in all values. False, with a message, if the library does not take these shapes. */
bool hone_resolve_shapes(const HoneProgram* program, const int64_t* const* shapes, int64_t* values,
                         HoneMessage message);
