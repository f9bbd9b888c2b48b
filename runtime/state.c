/* A state lies in a mapping of its own, with the axis along which it grows first, and zeros after
   its end. A run writes new rows in place, and logs the old ones that it overwrites. A state that
   is replaced whole is stored last, when nothing can fail any more. */
#include "runtime/state.h"

#include "runtime/system.h"

/* In the log, after the bytes that it describes. */
typedef struct {
  int64_t base;
  int64_t offset;
  int64_t bytes;
} Overwritten;

static int64_t StateCount(void) { return hone_program.model.num_states; }
static int RankOf(int64_t state) { return hone_program.model.states[state].rank; }

static HoneMapping* MappingOf(HoneContext* context, int64_t state) {
  return &context->memory.mappings[hone_program.states[state].base];
}

/* Of the axes from `first` on; -1 if it overflows. A kernel may read a row of an empty tensor and
   discard it, so each extent counts as at least `least`. */
static int64_t BytesOf(int64_t state, const int64_t* extents, int first, int64_t least) {
  int64_t bytes = hone_program.states[state].element_bytes;
  for (int axis = first; axis < RankOf(state); ++axis) {
    if (__builtin_mul_overflow(bytes, extents[axis] < least ? least : extents[axis], &bytes)) {
      return -1;
    }
  }
  return bytes;
}

static int64_t BytesInRun(const HoneContext* context, int64_t state, int64_t first_value) {
  return BytesOf(state, context->values + first_value, 0, 0);
}

static int Reserve(HoneContext* context, int64_t state, const int64_t* extents) {
  return hone_reserve_on_host(context, hone_program.states[state].base,
                              BytesOf(state, extents, 0, 1), 0);
}

/* The inputs' shapes are those last set. */
static int Refresh(HoneContext* context) {
  int64_t* values = context->next_values;
  for (int64_t i = 0; i < hone_program.num_sizes; ++i) values[i] = context->values[i];
  const HoneMessage message = {context->message, sizeof context->message};
  if (!hone_resolve_shapes(&hone_program, NULL, KeptExtents(context), values, message)) {
    atomic_store(&context->error, context->message);
    return HONE_BAD_SHAPE;
  }
  for (int output = 0; output < hone_program.model.num_outputs; ++output) {
    const HonePortLayout* port = &hone_program.ports[hone_program.model.num_inputs + output];
    if (port->is_late || values[port->bytes] == context->values[port->bytes]) continue;
    return hone_fail(context, HONE_BAD_SHAPE,
                     "the size of output \"%.300s\" has changed with the state; call set_shapes",
                     hone_program.model.outputs[output].name);
  }
  for (int64_t i = 0; i < hone_program.num_values; ++i) context->values[i] = values[i];
  context->state_changed = false;
  return HONE_OK;
}

int hone_state_begin(HoneContext* context) {
  int code = context->state_changed ? Refresh(context) : HONE_OK;
  for (int64_t i = 0; code == HONE_OK && i < StateCount(); ++i) {
    code = Reserve(context, i, context->values + hone_program.states[i].first_extent);
  }
  context->undo_bytes = 0;
  return code;
}

static void Clear(HoneMapping* mapping, int64_t from, int64_t to) {
  if (to > mapping->capacity) to = mapping->capacity;
  if (from >= 0 && from < to) __builtin_memset(mapping->data + from, 0, to - from);
}

static void Undo(HoneContext* context) {
  const char* log = context->bases[kHoneBaseUndo];
  for (int64_t end = context->undo_bytes; end > 0;) {
    Overwritten entry;
    __builtin_memcpy(&entry, log + end - sizeof entry, sizeof entry);
    end -= (int64_t)sizeof entry + entry.bytes;
    __builtin_memcpy(context->bases[entry.base] + entry.offset, log + end, entry.bytes);
  }
}

void hone_state_end(HoneContext* context, bool succeeded) {
  if (!succeeded) Undo(context);
  for (int64_t i = 0; i < StateCount(); ++i) {
    const HoneState* state = &hone_program.states[i];
    const int64_t before = BytesInRun(context, i, state->first_extent);
    const int64_t after = BytesInRun(context, i, state->first_next);
    if (!succeeded) MappingOf(context, i)->zeros_from = 0;
    Clear(MappingOf(context, i), succeeded ? after : before, succeeded ? before : after);
    for (int axis = 0; succeeded && axis < RankOf(i); ++axis) {
      const int64_t extent = context->values[state->first_next + axis];
      context->kept[state->first_kept + axis] = extent;
      context->state_changed |= extent != context->values[state->first_extent + axis];
    }
  }
  context->has_state |= succeeded;
}

/* Writes a row, or zeros for NULL. The first `old_bytes` are from earlier runs. */
static int WriteRow(HoneContext* context, Overwritten row, const char* data, int64_t old_bytes) {
  char* place = context->bases[row.base] + row.offset;
  if (row.offset < old_bytes) {
    const int64_t start = context->undo_bytes;
    const int64_t end = start + row.bytes + (int64_t)sizeof row;
    const int code = hone_reserve_on_host(context, kHoneBaseUndo, end, start);
    if (code != HONE_OK) return code;
    __builtin_memcpy(context->bases[kHoneBaseUndo] + start, place, row.bytes);
    __builtin_memcpy(context->bases[kHoneBaseUndo] + end - sizeof row, &row, sizeof row);
    context->undo_bytes = end;
  }
  data ? __builtin_memcpy(place, data, row.bytes) : __builtin_memset(place, 0, row.bytes);
  return HONE_OK;
}

int hone_state_store_rows(HoneContext* context, const HoneTransfer* store) {
  const int64_t* values = context->values;
  int64_t state = 0;
  while (hone_program.states[state].base != store->target) ++state;
  const int64_t old_bytes = BytesInRun(context, state, hone_program.states[state].first_extent);
  const char* source = context->bases[store->source.base] + values[store->source.offset];
  const int64_t* rows =
      (const int64_t*)(context->bases[store->rows.base] + values[store->rows.offset]);
  const int64_t bytes = values[store->offset];
  const int64_t count = bytes > 0 ? values[store->value] / bytes : 0;
  const int64_t sequences = values[store->sequences];
  /* A buffer with room to spare is not cleared again in each run. */
  HoneMapping* mapping = MappingOf(context, state);
  int64_t stale = context->has_state ? old_bytes : 0;
  if (mapping->zeros_from > 0 && mapping->zeros_from < stale) stale = mapping->zeros_from;
  int64_t end = 0;
  int code = HONE_OK;
  for (int64_t i = 0; code == HONE_OK && i < count; ++i) {
    Overwritten row = {store->target, rows[i] * bytes, bytes};
    code = WriteRow(context, row, source + i * bytes, old_bytes);
    if (row.offset + bytes > end) end = row.offset + bytes;
    while (code == HONE_OK && i >= count - sequences && (row.offset += sequences * bytes) < stale) {
      code = WriteRow(context, row, NULL, old_bytes);
    }
  }
  mapping->zeros_from = sequences > 0 ? end : 0;
  return code;
}

static void Empty(HoneContext* context) {
  for (int64_t i = 0; i < StateCount(); ++i) hone_memory_release(MappingOf(context, i));
  context->has_state = false;
  context->state_changed = StateCount() > 0;
}

int hone_reset_state(HoneContext* context) {
  const int code = hone_enter(context, getpid());
  if (code != HONE_OK) return code;
  Empty(context);
  return hone_leave(context, HONE_OK);
}

const int64_t* hone_state_shape(const HoneContext* context, int32_t state) {
  if (!context || !context->has_state || state < 0 || state >= StateCount()) return NULL;
  return context->kept + hone_program.states[state].first_kept;
}

/* Between the state's own order of axes and the model's. */
static void Copy(HoneContext* context, int64_t state, char* dense, bool is_export) {
  const int64_t* extents = context->kept + hone_program.states[state].first_kept;
  const int axis = (int)hone_program.states[state].axis;
  const int64_t total = BytesOf(state, extents, 0, 0);
  if (total == 0) return;
  const int64_t steps = RankOf(state) > 0 ? extents[axis] : 1;
  const int64_t bytes = BytesOf(state, extents, axis + 1, 0);
  const int64_t outer = total / steps / bytes;
  for (int64_t i = 0; i < outer * steps; ++i) {
    char* own = MappingOf(context, state)->data + (i % steps * outer + i / steps) * bytes;
    __builtin_memcpy(is_export ? dense + i * bytes : own, is_export ? own : dense + i * bytes,
                     bytes);
  }
}

static int GetState(HoneContext* context, void* const* buffers) {
  for (int64_t i = 0; context->has_state && i < StateCount(); ++i) {
    const int64_t* extents = hone_state_shape(context, (int32_t)i);
    if (BytesOf(i, extents, 0, 0) > 0 && (!buffers || !buffers[i])) {
      return hone_fail(context, HONE_BAD_ARGUMENT, "the buffer of state \"%.300s\" is NULL",
                       hone_program.model.states[i].name);
    }
    const int code = Reserve(context, i, extents);
    if (code != HONE_OK) return code;
    if (buffers) Copy(context, i, buffers[i], true);
  }
  return HONE_OK;
}

int hone_get_state(HoneContext* context, void* const* buffers) {
  const int code = hone_enter(context, getpid());
  return code != HONE_OK ? code : hone_leave(context, GetState(context, buffers));
}

static int CheckShape(HoneContext* context, int64_t state, const int64_t* shape) {
  const HoneTensor* tensor = &hone_program.model.states[state];
  for (int axis = 0; axis < tensor->rank; ++axis) {
    if (!shape) {
      return hone_fail(context, HONE_BAD_ARGUMENT, "the shape of state \"%.300s\" is NULL",
                       tensor->name);
    }
    if (shape[axis] >= 0 && (tensor->shape[axis] < 0 || tensor->shape[axis] == shape[axis]))
      continue;
    return hone_fail(context, HONE_BAD_SHAPE, "state \"%.300s\" cannot have size %ld on axis %d",
                     tensor->name, shape[axis], axis);
  }
  return HONE_OK;
}

static int SetState(HoneContext* context, const int64_t* const* shapes,
                    const void* const* buffers) {
  for (int64_t i = 0; i < StateCount(); ++i) {
    const int64_t* shape = shapes ? shapes[i] : NULL;
    int code = CheckShape(context, i, shape);
    if (code == HONE_OK && buffers) code = Reserve(context, i, shape);
    if (code != HONE_OK) return code;
  }
  for (int64_t i = 0; i < StateCount(); ++i) {
    int64_t* extents = context->kept + hone_program.states[i].first_kept;
    const int64_t before = context->has_state ? BytesOf(i, extents, 0, 0) : 0;
    for (int axis = 0; axis < RankOf(i); ++axis) extents[axis] = shapes[i][axis];
    MappingOf(context, i)->zeros_from = 0;
    if (buffers && buffers[i]) {
      Copy(context, i, (char*)buffers[i], false);
      Clear(MappingOf(context, i), BytesOf(i, extents, 0, 0), before);
    } else {
      hone_memory_release(MappingOf(context, i));
    }
  }
  context->has_state = context->state_changed = StateCount() > 0;
  return HONE_OK;
}

int hone_set_state(HoneContext* context, const int64_t* const* shapes, const void* const* buffers) {
  const int code = hone_enter(context, getpid());
  return code != HONE_OK ? code : hone_leave(context, SetState(context, shapes, buffers));
}
