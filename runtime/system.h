/* The parts of Linux and glibc that the runtime uses. It is declared here so that the runtime
   builds for any architecture without that architecture's headers. glibc_stubs.c lists the same
   functions for the linker. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

enum {
#if defined(__x86_64__)
  kSysFutex = 202,
  kSysMremap = 25,
#elif defined(__aarch64__)
  kSysFutex = 98,
  kSysMremap = 216,
#else
#error "Hone runs on x86-64 and AArch64"
#endif
  kFutexWaitPrivate = 128,
  kFutexWakePrivate = 129,
  kClockMonotonic = 1,
  kOpenReadOnlyCloseOnExec = 02000000,
  kProtectReadWrite = 3,
  kMapPrivateAnonymous = 0x22,
  kRemapMayMove = 1,
  kMapNoReserve = 0x4000,
  kAdviseHugePages = 14,
  kAdviseNoHugePages = 15,
  kSignalSetMask = 2,
  kLinkNow = 2,
};

typedef struct {
  int64_t seconds;
  int64_t nanoseconds;
} TimeSpec;

typedef struct {
  uint64_t words[16];
} SignalSet;

typedef unsigned long ThreadHandle;

int clock_gettime(int clock, TimeSpec* time);
int close(int descriptor);
char* dlerror(void);
void* dlopen(const char* file, int flags);
void* dlsym(void* handle, const char* name);
unsigned long getauxval(unsigned long type);
int getpid(void);
int madvise(void* address, size_t size, int advice);
void* mmap(void* address, size_t size, int protection, int flags, int descriptor, long offset);
int munmap(void* address, size_t size);
int open(const char* path, int flags, ...);
int pthread_create(ThreadHandle* thread, const void* attributes, void* (*main)(void*), void* data);
int pthread_join(ThreadHandle thread, void** result);
long read(int descriptor, void* buffer, size_t size);
int sched_getaffinity(int process, size_t size, uint64_t* mask);
int sched_yield(void);
int sigfillset(SignalSet* set);
int sigprocmask(int how, const SignalSet* set, SignalSet* previous);
int snprintf(char* buffer, size_t size, const char* format, ...)
    __attribute__((format(printf, 3, 4)));
char* strchr(const char* text, int character);
size_t strlen(const char* text);
char* strrchr(const char* text, int character);
char* strstr(const char* text, const char* part);
long strtol(const char* text, char** end, int base);
long syscall(long number, ...);
int usleep(unsigned microseconds);
int vsnprintf(char* buffer, size_t size, const char* format, va_list arguments);

static inline int64_t NowNanoseconds(void) {
  TimeSpec time;
  clock_gettime(kClockMonotonic, &time);
  return time.seconds * 1000000000 + time.nanoseconds;
}
