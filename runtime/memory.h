/* A context's working memory: one mapping for each base, which follows what the runs need. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
  char* data;
  int64_t capacity;
  int64_t wanted;     /* the most that was reserved since the last trim */
  bool is_bounded;    /* it has room for every run, and stays as it is */
  bool is_state;      /* it keeps all its bytes, and those that nothing has written are zeros */
  int64_t zeros_from; /* in a state, where only zeros follow; 0 if that is not known */
} HoneMapping;

typedef struct {
  HoneMapping* mappings; /* by base */
  int64_t count;
  int64_t runs; /* since the last trim */
} HoneMemory;

/* Maps the most that a base can need. If it is `sparse`, only the pages touched take memory. */
bool hone_memory_bound(HoneMemory* memory, int64_t base, int64_t bytes, bool sparse);

/* Makes a mapping larger, and keeps its first `kept` bytes. False if the machine cannot spare that
   much. A size that `data_chose` may take only half of what it can spare. */
bool hone_memory_grow(HoneMemory* memory, int64_t base, int64_t bytes, int64_t kept,
                      bool data_chose);

/* Grows a mapping if it is too small. Negative bytes stand for an overflow. */
static inline bool hone_memory_reserve(HoneMemory* memory, int64_t base, int64_t bytes,
                                       int64_t kept, bool data_chose) {
  HoneMapping* mapping = &memory->mappings[base];
  if (bytes > mapping->capacity && !hone_memory_grow(memory, base, bytes, kept, data_chose)) {
    return false;
  }
  if (bytes > mapping->wanted) mapping->wanted = bytes;
  return bytes >= 0;
}

/* Call it before each run. Now and then, it frees the mappings that recent runs hardly used. */
void hone_memory_trim(HoneMemory* memory);

void hone_memory_release(HoneMapping* mapping);
void hone_memory_free(HoneMemory* memory);
