/* Stand-ins for glibc's libraries at link time. They give a library its dependencies, and make the
   use of anything else a link error. Symbols have no version, so that any glibc can supply them. */

#define STUB(name) \
  void name(void) {}
#define MATH(name) STUB(name) STUB(name##f)

/* clang-format off */
#if defined(STUB_LIBC)
STUB(clock_gettime) STUB(close) STUB(getpid) STUB(madvise) STUB(memcpy) STUB(memmove) STUB(memset)
STUB(mmap) STUB(munmap) STUB(open) STUB(read) STUB(sched_getaffinity) STUB(sched_yield)
STUB(sigfillset) STUB(sigprocmask) STUB(snprintf) STUB(strchr) STUB(strlen) STUB(strrchr)
STUB(strstr) STUB(strtol) STUB(syscall) STUB(vsnprintf) STUB(getauxval) STUB(usleep)
#elif defined(STUB_LIBDL)
STUB(dlerror) STUB(dlopen) STUB(dlsym)
#elif defined(STUB_LIBPTHREAD)
STUB(pthread_create) STUB(pthread_join)
#elif defined(STUB_LIBM)
MATH(acos) MATH(acosh) MATH(asin) MATH(asinh) MATH(atan) MATH(atan2) MATH(atanh) MATH(cbrt)
MATH(ceil) MATH(cos) MATH(cosh) MATH(erf) MATH(erfc) MATH(exp) MATH(exp2) MATH(expm1) MATH(floor)
MATH(fma) MATH(fmax) MATH(fmin) MATH(fmod) MATH(hypot) MATH(ldexp) MATH(log) MATH(log10)
MATH(log1p) MATH(log2) MATH(nearbyint) MATH(pow) MATH(remainder) MATH(rint) MATH(round)
MATH(roundeven) MATH(sin) MATH(sincos) MATH(sinh) MATH(sqrt) MATH(tan) MATH(tanh) MATH(trunc)
#endif
    /* clang-format on */
