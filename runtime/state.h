/* The tensors that a context keeps between runs. */
#pragma once

#include <stddef.h>

#include "runtime/context.h"

static inline const int64_t* KeptExtents(const HoneContext* context) {
  return context->has_state ? context->kept : NULL;
}

/* Before a run: brings its values up to date with the states' sizes. */
int hone_state_begin(HoneContext* context);
/* After it: keeps what it has stored, or takes that back. */
void hone_state_end(HoneContext* context, bool succeeded);

int hone_state_store_rows(HoneContext* context, const HoneTransfer* store);
