#include "runtime/gpu/driver.h"

#include "runtime/system.h"

void hone_gpu_fail(HoneGpu* gpu, const char* format, ...) {
  if (gpu->error[0]) return;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(gpu->error, sizeof gpu->error, format, arguments);
  va_end(arguments);
}

bool hone_gpu_link(HoneGpu* gpu, const char* library, const char* const* names,
                   const char* missing) {
  /* It is never closed, since drivers leave threads behind. */
  void* handle = dlopen(library, kLinkNow);
  if (!handle) {
    hone_gpu_fail(gpu, "%s (%s)", missing, dlerror());
    return false;
  }
  for (int i = 0; names[i]; ++i) {
    gpu->functions[i] = (void (*)(void))dlsym(handle, names[i]);
    if (gpu->functions[i]) continue;
    hone_gpu_fail(gpu, "%s is too old, since it lacks %s; update the driver", library, names[i]);
    return false;
  }
  return true;
}
