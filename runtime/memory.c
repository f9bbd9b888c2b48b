#include "runtime/memory.h"

#include <stddef.h>

#include "runtime/cpu/machine.h"

enum {
  /* Below this, neither asking the machine nor giving memory back is worth the time. */
  kSmallBytes = 16 << 20,
  /* Enough that a mix of small and large requests does not map and unmap all the time. */
  kRunsBetweenTrims = 32,
};

static void Unmap(HoneMapping* mapping) {
  hone_unmap_memory(mapping->data, mapping->capacity);
  *mapping = (HoneMapping){0};
}

bool hone_memory_bound(HoneMemory* memory, int64_t base, int64_t bytes, bool sparse) {
  char* data = sparse ? hone_map_sparse_memory(bytes) : hone_map_memory(bytes);
  if (data) memory->mappings[base] = (HoneMapping){data, bytes, .is_bounded = true};
  return data != NULL;
}

/* Mapping succeeds far beyond what can be touched, and the kernel would then kill the process. */
static bool CanSpare(const HoneMemory* memory, int64_t more, bool data_chose) {
  int64_t held = 0;
  for (int64_t base = 0; base < memory->count; ++base) held += memory->mappings[base].wanted;
  if (more < kSmallBytes - held) return true;
  return more <= hone_memory_limit("", held) / (data_chose ? 2 : 1) - held;
}

bool hone_memory_grow(HoneMemory* memory, int64_t base, int64_t bytes, int64_t kept,
                      bool data_chose) {
  HoneMapping* mapping = &memory->mappings[base];
  if (!CanSpare(memory, kept > 0 ? bytes : bytes - mapping->wanted, data_chose)) return false;
  /* With room to spare, which costs nothing until it is touched, growth by steps stays linear. */
  const int64_t capacity = hone_mapped_size(mapping->data ? bytes + bytes / 2 : bytes);
  char* data = hone_map_memory(capacity);
  if (!data) return false;
  if (kept > 0) __builtin_memcpy(data, mapping->data, kept);
  Unmap(mapping);
  *mapping = (HoneMapping){data, capacity};
  return true;
}

void hone_memory_trim(HoneMemory* memory) {
  if (++memory->runs < kRunsBetweenTrims) return;
  memory->runs = 0;
  for (int64_t base = 0; base < memory->count; ++base) {
    HoneMapping* mapping = &memory->mappings[base];
    if (!mapping->is_bounded && mapping->capacity > kSmallBytes + 4 * mapping->wanted) {
      Unmap(mapping);
    }
    mapping->wanted = 0;
  }
}

void hone_memory_free(HoneMemory* memory) {
  for (int64_t base = 0; base < memory->count; ++base) Unmap(&memory->mappings[base]);
}
