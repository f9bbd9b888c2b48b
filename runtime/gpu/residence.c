#include "runtime/gpu/residence.h"

#include "runtime/cpu/machine.h"
#include "runtime/system.h"

static HoneResidence* residences;
static _Atomic int32_t locked_by; /* a process, so that a fork cannot leave it locked */

static void Lock(void) {
  const int32_t process = getpid();
  /* Compiling a library's kernels can take seconds. */
  while (atomic_exchange(&locked_by, process) == process) usleep(1000);
}

static void Unlock(void) { atomic_store(&locked_by, 0); }

static int64_t ResidenceBytes(void) {
  return (int64_t)(sizeof(HoneResidence) + hone_program.num_subgraphs * sizeof(void*));
}

static void Free(HoneResidence* residence) {
  for (int64_t i = 0; i < hone_program.num_subgraphs; ++i)
    Driver()->unload(&residence->gpu, residence->modules[i]);
  Driver()->release(&residence->gpu, residence->weights);
  Driver()->close(&residence->gpu);
  hone_unmap_memory(residence, ResidenceBytes());
}

static HoneResidence* Make(int32_t ordinal, HoneGpu* user) {
  HoneResidence* residence = hone_map_memory(ResidenceBytes());
  if (!residence) {
    user->is_out_of_memory = true;
    hone_gpu_fail(user, "there is not enough memory for a context");
    return NULL;
  }
  HoneGpu* gpu = &residence->gpu;
  Driver()->open(gpu, ordinal, NULL);
  if (gpu->sm < hone_program.sm) {
    hone_gpu_fail(gpu, "the library needs sm_%ld or later, and %s is sm_%d", hone_program.sm,
                  gpu->name, gpu->sm);
  }
  for (int64_t i = 0; i < hone_program.num_subgraphs; ++i) {
    if (hone_program.sources[i])
      residence->modules[i] = Driver()->load(gpu, hone_program.sources[i]);
  }
  residence->weights = Driver()->allocate(gpu, hone_program.weight_bytes);
  Driver()->upload(gpu, (HoneGpuAddress){residence->weights}, hone_program.weights,
                   hone_program.weight_bytes);
  if (!gpu->error[0]) Driver()->finish(gpu);
  if (gpu->error[0]) {
    user->is_out_of_memory = gpu->is_out_of_memory;
    hone_gpu_fail(user, "%s", gpu->error);
    Free(residence);
    return NULL;
  }
  residence->ordinal = ordinal;
  residence->process = getpid();
  residence->next = residences;
  return residences = residence;
}

HoneResidence* hone_residence_join(int32_t ordinal, HoneGpu* gpu) {
  Lock();
  HoneResidence* residence = residences;
  if (residence && residence->process != getpid()) {
    hone_gpu_fail(gpu, "%s", kHoneForkedMessage);
    Unlock();
    return NULL;
  }
  while (residence && residence->ordinal != ordinal) residence = residence->next;
  if (!residence) residence = Make(ordinal, gpu);
  if (residence) {
    ++residence->users;
    Driver()->open(gpu, ordinal, &residence->gpu);
  }
  Unlock();
  return residence;
}

void hone_residence_leave(HoneResidence* residence) {
  Lock();
  if (--residence->users == 0) {
    HoneResidence** link = &residences;
    while (*link != residence) link = &(*link)->next;
    *link = residence->next;
    Free(residence);
  }
  Unlock();
}
