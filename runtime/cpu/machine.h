/* What the runtime asks of the CPU and the operating system. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Takes LLVM's names, as in "+avx2,+fma". NULL if this CPU has them all, or else a constant message
   that names the first that it lacks. */
const char* hone_missing_feature(const char* features);

/* Keeps subnormals, rounds to nearest and masks traps in this thread. Returns the earlier mode. */
uint64_t hone_enter_float_mode(void);
void hone_restore_float_mode(uint64_t mode);

/* Whole CPUs in this process's cgroup quota, at least 1; INT32_MAX if there is none. `root` is the
   folder that holds proc/ and sys/, or "" for the real ones. */
int32_t hone_cpu_quota(const char* root);
/* Logical CPUs that the affinity mask and the quota allow. */
int32_t hone_allowed_cpus(void);

/* The bytes that this process could hold, of which it has `held`, before the machine or its cgroup
   runs out. `root` is as above. */
int64_t hone_memory_limit(const char* root, int64_t held);

/* What a mapping of this many bytes has room for. */
int64_t hone_mapped_size(int64_t bytes);

/* Zeroed pages, in huge pages if there are enough to fill one. NULL if memory is short. */
void* hone_map_memory(int64_t bytes);
/* The same for memory of which little may be used: only the pages touched become resident. */
void* hone_map_sparse_memory(int64_t bytes);
/* Makes a mapping larger without copying it. NULL, with the old one intact, if that fails. */
void* hone_remap_memory(void* memory, int64_t bytes, int64_t larger);
void hone_unmap_memory(void* memory, int64_t bytes);
/* Does nothing unless the memory starts on a huge page and fills one. */
void hone_prefer_huge_pages(const void* memory, int64_t bytes);

#ifdef __cplusplus
}
#endif
