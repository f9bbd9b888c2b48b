#include "runtime/cpu/machine.h"

#include <stdbool.h>

#include "runtime/system.h"

#define FEATURE(name, ...) \
  {"+" name ",", "this CPU lacks " name ", which the library needs", __VA_ARGS__}

#if defined(__x86_64__)

#include <cpuid.h>

enum { kEax = 0, kEbx = 1, kEcx = 2, kSavesYmm = 0x06, kSavesZmm = 0xe6 };

typedef struct {
  const char* flag;
  const char* message;
  uint32_t leaf;
  int word;
  int bit;
  uint32_t saved_state; /* registers that the operating system must preserve */
  uint32_t subleaf;
} Feature;

static const Feature kFeatures[] = {
    FEATURE("sse3", 1, kEcx, 0, 0),
    FEATURE("ssse3", 1, kEcx, 9, 0),
    FEATURE("sse4.1", 1, kEcx, 19, 0),
    FEATURE("sse4.2", 1, kEcx, 20, 0),
    FEATURE("popcnt", 1, kEcx, 23, 0),
    FEATURE("avx2", 7, kEbx, 5, kSavesYmm),
    FEATURE("avx", 1, kEcx, 28, kSavesYmm),
    FEATURE("fma", 1, kEcx, 12, kSavesYmm),
    FEATURE("f16c", 1, kEcx, 29, kSavesYmm),
    FEATURE("bmi", 7, kEbx, 3, 0),
    FEATURE("bmi2", 7, kEbx, 8, 0),
    FEATURE("avx512f", 7, kEbx, 16, kSavesZmm),
    FEATURE("avx512dq", 7, kEbx, 17, kSavesZmm),
    FEATURE("avx512bw", 7, kEbx, 30, kSavesZmm),
    FEATURE("avx512vl", 7, kEbx, 31, kSavesZmm),
    FEATURE("avx512vnni", 7, kEcx, 11, kSavesZmm),
    FEATURE("avx512bf16", 7, kEax, 5, kSavesZmm, 1),
    FEATURE("avxvnni", 7, kEax, 4, kSavesYmm, 1),
};

static bool CpuidBit(uint32_t leaf, uint32_t subleaf, int word, int bit) {
  uint32_t words[4];
  return __get_cpuid_count(leaf, subleaf, &words[0], &words[1], &words[2], &words[3]) &&
         (words[word] >> bit & 1);
}

static uint32_t SavedState(void) {
  enum { kOsxsaveBit = 27 };
  if (!CpuidBit(1, 0, kEcx, kOsxsaveBit)) return 0;
  uint32_t low;
  uint32_t high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

const char* hone_missing_feature(const char* features) {
  char list[256];
  snprintf(list, sizeof list, "%s,", features);
  const uint32_t saved = SavedState();
  for (size_t i = 0; i < sizeof kFeatures / sizeof *kFeatures; ++i) {
    const Feature* feature = &kFeatures[i];
    if (!strstr(list, feature->flag)) continue;
    if (!CpuidBit(feature->leaf, feature->subleaf, feature->word, feature->bit) ||
        (saved & feature->saved_state) != feature->saved_state) {
      return feature->message;
    }
  }
  return NULL;
}

uint64_t hone_enter_float_mode(void) {
  enum { kMaskTraps = 0x1f80 };
  const uint64_t mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(kMaskTraps);
  return mode;
}

void hone_restore_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((uint32_t)mode); }

#else

enum { kHwcap = 16, kHwcap2 = 26 };

/* Linux requires NEON itself. */
static const struct {
  const char* flag;
  const char* message;
  unsigned long word;
  int bit;
} kFeatures[] = {
    FEATURE("dotprod", kHwcap, 20),
    FEATURE("i8mm", kHwcap2, 13),
    FEATURE("bf16", kHwcap2, 14),
};

const char* hone_missing_feature(const char* features) {
  char list[256];
  snprintf(list, sizeof list, "%s,", features);
  for (size_t i = 0; i < sizeof kFeatures / sizeof *kFeatures; ++i) {
    const bool is_present = getauxval(kFeatures[i].word) >> kFeatures[i].bit & 1;
    if (strstr(list, kFeatures[i].flag) && !is_present) return kFeatures[i].message;
  }
  return NULL;
}

uint64_t hone_enter_float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  hone_restore_float_mode(0);
  return mode;
}

void hone_restore_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#endif

enum { kMaxPath = 1024 };

static bool ReadText(const char* folder, const char* name, char* text, size_t size) {
  char path[kMaxPath + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  const int descriptor = open(path, kOpenReadOnlyCloseOnExec);
  if (descriptor < 0) return false;
  const long length = read(descriptor, text, size - 1);
  close(descriptor);
  if (length <= 0) return false;
  text[length] = '\0';
  return true;
}

/* Of one cgroup, in either version's files. */
static long QuotaOfFolder(const char* folder) {
  char text[64];
  long quota = 0;
  long period = 0;
  if (ReadText(folder, "cpu.max", text, sizeof text)) {
    char* rest;
    quota = strtol(text, &rest, 10);
    period = strtol(rest, NULL, 10);
  } else if (ReadText(folder, "cpu.cfs_quota_us", text, sizeof text)) {
    quota = strtol(text, NULL, 10);
    if (ReadText(folder, "cpu.cfs_period_us", text, sizeof text)) period = strtol(text, NULL, 10);
  }
  if (quota <= 0 || period <= 0) return INT64_MAX;
  return quota < period ? 1 : quota / period;
}

static long MemoryOfFolder(const char* folder) {
  char text[64];
  const bool found = ReadText(folder, "memory.max", text, sizeof text) ||
                     ReadText(folder, "memory.limit_in_bytes", text, sizeof text);
  const long bytes = found ? strtol(text, NULL, 10) : 0;
  return bytes > 0 ? bytes : INT64_MAX;
}

typedef long LimitOfFolder(const char* folder);

/* Every ancestor limits a cgroup. A container sees only the top of its path, if any of it. */
static long LimitOfGroup(const char* mount, const char* group, LimitOfFolder* limit_of) {
  char folder[kMaxPath];
  snprintf(folder, sizeof folder, "%s%s", mount, group);
  const char* top = folder + strlen(mount);
  long least = INT64_MAX;
  for (;;) {
    const long limit = limit_of(folder);
    if (limit < least) least = limit;
    char* slash = strrchr(folder, '/');
    if (!slash || slash < top) return least;
    *slash = '\0';
  }
}

static long LimitOfProcess(const char* root, const char* controller, LimitOfFolder* limit_of) {
  char text[4096];
  if (!ReadText(root, "proc/self/cgroup", text, sizeof text)) return INT64_MAX;
  char listed[16];
  snprintf(listed, sizeof listed, ",%s,", controller);
  long least = INT64_MAX;
  /* Each line is "id:controllers:group". */
  for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = '\0';
    char* controllers = strchr(line, ':');
    char* group = controllers ? strchr(controllers + 1, ':') : NULL;
    if (!group) continue;
    const bool unified = group == controllers + 1;
    *controllers = *group = ',';
    if (!unified && !strstr(controllers, listed)) continue;
    char mount[kMaxPath / 2];
    snprintf(mount, sizeof mount, "%s/sys/fs/cgroup%s%s", root, unified ? "" : "/",
             unified ? "" : controller);
    const long limit = LimitOfGroup(mount, group + 1, limit_of);
    if (limit < least) least = limit;
  }
  return least;
}

int32_t hone_cpu_quota(const char* root) {
  const long quota = LimitOfProcess(root, "cpu", QuotaOfFolder);
  return quota < INT32_MAX ? (int32_t)quota : INT32_MAX;
}

int64_t hone_memory_limit(const char* root, int64_t held) {
  static const char kKey[] = "MemAvailable:";
  const long of_group = LimitOfProcess(root, "memory", MemoryOfFolder);
  char text[256];
  const char* line = ReadText(root, "proc/meminfo", text, sizeof text) ? strstr(text, kKey) : NULL;
  const long of_machine = line ? strtol(line + strlen(kKey), NULL, 10) * 1024 + held : INT64_MAX;
  return of_group < of_machine ? of_group : of_machine;
}

int32_t hone_allowed_cpus(void) {
  uint64_t mask[128] = {0};
  int32_t count = 0;
  if (sched_getaffinity(0, sizeof mask, mask) != 0) return 1;
  for (size_t i = 0; i < sizeof mask / sizeof *mask; ++i) count += __builtin_popcountll(mask[i]);
  const int32_t quota = hone_cpu_quota("");
  return quota < count ? quota : count;
}

enum { kHugePage = 2 << 20, kLargestBasePage = 64 << 10 };

int64_t hone_mapped_size(int64_t bytes) {
  const int64_t unit = bytes >= kHugePage ? kHugePage : kLargestBasePage;
  return bytes == 0 ? unit : (bytes + unit - 1) / unit * unit;
}

void hone_prefer_huge_pages(const void* memory, int64_t bytes) {
  if ((uintptr_t)memory % kHugePage != 0 || bytes < kHugePage) return;
  madvise((void*)memory, (size_t)bytes, kAdviseHugePages);
}

void* hone_map_memory(int64_t bytes) {
  const size_t size = hone_mapped_size(bytes);
  const size_t slack = size >= kHugePage ? kHugePage : 0;
  char* start = mmap(NULL, size + slack, kProtectReadWrite, kMapPrivateAnonymous, -1, 0);
  if ((intptr_t)start == -1) return NULL;
  if (slack == 0) return start;
  const size_t before = -(uintptr_t)start % kHugePage;
  if (before > 0) munmap(start, before);
  munmap(start + before + size, slack - before);
  hone_prefer_huge_pages(start + before, (int64_t)size);
  return start + before;
}

void* hone_remap_memory(void* memory, int64_t bytes, int64_t larger) {
  const long moved =
      syscall(kSysMremap, memory, hone_mapped_size(bytes), hone_mapped_size(larger), kRemapMayMove);
  return moved == -1 ? NULL : (void*)moved; /* NOLINT(performance-no-int-to-ptr) */
}

void* hone_map_sparse_memory(int64_t bytes) {
  const size_t size = hone_mapped_size(bytes);
  void* start = mmap(NULL, size, kProtectReadWrite, kMapPrivateAnonymous | kMapNoReserve, -1, 0);
  if ((intptr_t)start == -1) return NULL;
  madvise(start, size, kAdviseNoHugePages);
  return start;
}

void hone_unmap_memory(void* memory, int64_t bytes) {
  if (memory) munmap(memory, hone_mapped_size(bytes));
}
