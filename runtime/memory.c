#include "runtime/memory.h"

#include <stddef.h>

#include "runtime/cpu/machine.h"

enum {
  /* Below this, neither asking the machine nor giving memory back is worth the time. */
  kSmallBytes = 16 << 20,
  /* Enough that a mix of small and large requests does not map and unmap all the time. */
  kRunsBetweenTrims = 32,
};

void hone_memory_release(HoneMapping* mapping) {
  hone_unmap_memory(mapping->data, mapping->capacity);
  *mapping = (HoneMapping){.is_state = mapping->is_state};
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
  if (!CanSpare(memory, bytes - mapping->wanted, data_chose)) return false;
  /* With room to spare, which costs nothing until it is touched, growth by steps stays linear. */
  const int64_t capacity = hone_mapped_size(mapping->data ? bytes + bytes / 2 : bytes);
  const bool moves = mapping->data && (kept > 0 || mapping->is_state);
  char* data = moves ? hone_remap_memory(mapping->data, mapping->capacity, capacity)
                     : hone_map_memory(capacity);
  if (!data) return false;
  if (!moves) hone_memory_release(mapping);
  *mapping = (HoneMapping){data, capacity, .is_state = mapping->is_state};
  return true;
}

void hone_memory_trim(HoneMemory* memory) {
  if (++memory->runs < kRunsBetweenTrims) return;
  memory->runs = 0;
  for (int64_t base = 0; base < memory->count; ++base) {
    HoneMapping* mapping = &memory->mappings[base];
    if (mapping->is_state) continue;
    if (!mapping->is_bounded && mapping->capacity > kSmallBytes + 4 * mapping->wanted) {
      hone_memory_release(mapping);
    }
    mapping->wanted = 0;
  }
}

void hone_memory_free(HoneMemory* memory) {
  for (int64_t base = 0; base < memory->count; ++base) hone_memory_release(&memory->mappings[base]);
}
