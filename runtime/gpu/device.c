/* A context on a GPU. Every tensor is in device memory of the context's own, the ports too, so that
   one graph serves all the runs with the same sizes. */
#include "runtime/device.h"

#include "runtime/cpu/machine.h"
#include "runtime/gpu/residence.h"
#include "runtime/system.h"

enum { kGraphs = 64, kBitsOfCall = 32 };

typedef struct {
  void* memory;
  int64_t capacity;
} Allocation;

struct HoneDevice {
  HoneGpu gpu;
  HoneResidence* residence;
  void* status;
  void* graphs[kGraphs]; /* the oldest makes way */
  int64_t next_graph;
  /* These follow the struct. */
  int64_t* sizes_of_graphs;
  Allocation* allocations; /* by base */
  void** functions;
};

static int64_t DeviceBytes(void) {
  return (int64_t)(sizeof(HoneDevice) + kGraphs * hone_program.num_sizes * sizeof(int64_t) +
                   hone_program.num_bases * sizeof(Allocation) +
                   hone_program.num_functions * sizeof(void*));
}

static int TakeError(HoneContext* context, int code) {
  HoneGpu* gpu = &context->device->gpu;
  if (!gpu->error[0]) return HONE_OK;
  code = gpu->is_out_of_memory ? hone_fail(context, HONE_NO_MEMORY,
                                           "the GPU has too little free memory: %s", gpu->error)
                               : hone_fail(context, code, "%s", gpu->error);
  gpu->error[0] = 0;
  gpu->is_out_of_memory = false;
  return code;
}

static bool HasForked(const HoneDevice* device) { return device->residence->process != getpid(); }

static void ClearStatus(HoneDevice* device) {
  static const HoneGpuStatus kClear;
  Driver()->upload(&device->gpu, (HoneGpuAddress){device->status}, &kClear, sizeof kClear);
}

static void DropGraphs(HoneDevice* device) {
  for (int i = 0; i < kGraphs; ++i) {
    if (device->graphs[i]) Driver()->drop_graph(&device->gpu, device->graphs[i]);
    device->graphs[i] = NULL;
  }
}

int hone_device_create(HoneContext* context, const HoneOptions* options) {
  HoneDevice* device = context->device = hone_map_memory(DeviceBytes());
  if (!device)
    return hone_fail(context, HONE_NO_MEMORY, "there is not enough memory for a context");
  device->sizes_of_graphs = (int64_t*)(device + 1);
  device->allocations = (Allocation*)(device->sizes_of_graphs + kGraphs * hone_program.num_sizes);
  device->functions = (void**)(device->allocations + hone_program.num_bases);
  HoneGpu* gpu = &device->gpu;
  device->residence = hone_residence_join(options->gpu, gpu);
  for (int64_t i = 0; !gpu->error[0] && i < hone_program.num_functions; ++i) {
    const HoneGpuFunction* function = &hone_program.functions[i];
    device->functions[i] = Driver()->find(gpu, device->residence->modules[function->subgraph],
                                          function->name, function->shared_bytes);
  }
  device->status = Driver()->allocate(gpu, sizeof(HoneGpuStatus));
  ClearStatus(device);
  return TakeError(context, HONE_UNSUPPORTED_DEVICE);
}

void hone_device_destroy(HoneContext* context) {
  HoneDevice* device = context->device;
  if (device && device->residence && !HasForked(device)) {
    HoneGpu* gpu = &device->gpu;
    DropGraphs(device);
    for (int64_t i = 0; i < hone_program.num_bases; ++i)
      Driver()->release(gpu, device->allocations[i].memory);
    for (int64_t i = 0; i < hone_program.num_functions; ++i)
      Driver()->forget(gpu, device->functions[i]);
    Driver()->release(gpu, device->status);
    Driver()->close(gpu);
    hone_residence_leave(device->residence);
  }
  hone_unmap_memory(device, DeviceBytes());
}

static int Grow(HoneContext* context, int64_t base, int64_t bytes, int64_t kept) {
  HoneDevice* device = context->device;
  Allocation* old = &device->allocations[base];
  if (bytes < 0)
    return hone_fail(context, HONE_NO_MEMORY, "the sizes need more memory than any GPU has");
  if (bytes <= old->capacity) return HONE_OK;
  if (HasForked(device))
    return hone_fail(context, HONE_UNSUPPORTED_DEVICE, "%s", kHoneForkedMessage);
  /* With room to spare, growth by steps stays linear. */
  const int64_t capacity = old->memory && bytes < INT64_MAX / 2 ? bytes + bytes / 4 : bytes;
  void* memory = Driver()->allocate(&device->gpu, capacity);
  if (memory) {
    Driver()->copy(&device->gpu, (HoneGpuAddress){memory}, (HoneGpuAddress){old->memory}, kept);
    Driver()->release(&device->gpu, old->memory);
    DropGraphs(device);
    *old = (Allocation){memory, capacity};
  }
  return TakeError(context, HONE_DEVICE_FAILED);
}

int hone_device_reserve(HoneContext* context, int64_t base, int64_t bytes, int64_t kept) {
  /* An output whose size depends on data ends up on the host. */
  const int code = base < kHoneBaseFirstPort + PortCount()
                       ? hone_reserve_on_host(context, base, bytes, 0)
                       : HONE_OK;
  return code != HONE_OK ? code : Grow(context, base, bytes, kept);
}

static HoneGpuAddress Resolve(const HoneContext* context, HoneAddress address) {
  const HoneDevice* device = context->device;
  void* memory = address.base == kHoneBaseWeights ? device->residence->weights
                                                  : device->allocations[address.base].memory;
  return (HoneGpuAddress){memory, memory ? context->values[address.offset] : 0};
}

static void Launch(HoneContext* context, const HoneVariant* variant, int64_t call) {
  HoneDevice* device = context->device;
  const HoneAddress* addresses = hone_program.addresses + variant->first_address;
  /* The last address is that of the sizes, and the status takes its place. */
  const int64_t last = variant->num_addresses - 1;
  HoneGpuAddress buffers[last + 1];
  for (int64_t i = 0; i < last; ++i) buffers[i] = Resolve(context, addresses[i]);
  buffers[last] = (HoneGpuAddress){device->status};
  const int64_t* sizes =
      context->values + context->values[addresses[last].offset] / sizeof(int64_t);
  for (const HoneStep* step = variant->steps; step < variant->steps + variant->num_steps; ++step) {
    const HoneGpuFunction* function = &hone_program.functions[step->gpu_function];
    const HoneGpuLaunch launch = {device->functions[step->gpu_function],
                                  context->values[step->work_items],
                                  function->threads,
                                  function->shared_bytes,
                                  buffers,
                                  last + 1,
                                  call,
                                  sizes,
                                  function->num_sizes};
    Driver()->launch(&device->gpu, &launch);
  }
}

static void LaunchAll(HoneContext* context, const HoneBlock* block) {
  double* seconds = context->frame.seconds;
  for (int64_t i = 0; i < block->num_calls; ++i) {
    const HoneVariant* variant = hone_nearest_variant(&block->calls[i], context->values);
    if (seconds) Driver()->start_clock(&context->device->gpu);
    Launch(context, variant, (block - hone_program.blocks) << kBitsOfCall | i);
    if (seconds) seconds[variant->timer] += Driver()->stop_clock(&context->device->gpu);
  }
}

static void* GraphOf(HoneContext* context, const HoneBlock* block) {
  HoneDevice* device = context->device;
  const int64_t count = hone_program.num_sizes;
  for (int i = 0; i < kGraphs; ++i) {
    bool is_same = device->graphs[i] != NULL;
    for (int64_t k = 0; is_same && k < count; ++k)
      is_same = device->sizes_of_graphs[i * count + k] == context->values[k];
    if (is_same) return device->graphs[i];
  }
  const int64_t place = device->next_graph++ % kGraphs;
  HoneGpu* gpu = &device->gpu;
  Driver()->drop_graph(gpu, device->graphs[place]);
  Driver()->begin_graph(gpu);
  LaunchAll(context, block);
  device->graphs[place] = Driver()->end_graph(gpu);
  for (int64_t k = 0; k < count; ++k)
    device->sizes_of_graphs[place * count + k] = context->values[k];
  return device->graphs[place];
}

int hone_device_run_calls(HoneContext* context, const HoneBlock* block) {
  for (int64_t i = 0; i < block->num_calls; ++i) {
    const HoneVariant* variant = hone_nearest_variant(&block->calls[i], context->values);
    const int code =
        Grow(context, kHoneBaseSharedScratch, context->values[variant->shared_scratch_bytes], 0);
    if (code != HONE_OK) return code;
  }
  if (Driver()->replay && hone_program.num_blocks == 1 && block->num_calls > 0 &&
      !context->frame.seconds) {
    Driver()->replay(&context->device->gpu, GraphOf(context, block));
  } else {
    LaunchAll(context, block);
  }
  return TakeError(context, HONE_DEVICE_FAILED);
}

/* Waits for the queue, and reports any index that was out of range. */
static int Finish(HoneContext* context) {
  HoneDevice* device = context->device;
  HoneGpuStatus status = {0};
  if (hone_program.checks_indices)
    Driver()->download(&device->gpu, &status, (HoneGpuAddress){device->status}, sizeof status);
  Driver()->finish(&device->gpu);
  const int code = TakeError(context, HONE_DEVICE_FAILED);
  if (code != HONE_OK || !status.failed) return code;
  ClearStatus(device);
  const HoneBlock* block = &hone_program.blocks[status.call >> kBitsOfCall];
  return hone_fail_at_index(context, &block->calls[(uint32_t)status.call], status.value,
                            status.extent);
}

int hone_device_store(HoneContext* context, int64_t base, int64_t offset, HoneAddress source,
                      int64_t bytes) {
  HoneDevice* device = context->device;
  Driver()->copy(&device->gpu, (HoneGpuAddress){device->allocations[base].memory, offset},
                 Resolve(context, source), bytes);
  return TakeError(context, HONE_DEVICE_FAILED);
}

int hone_device_read(HoneContext* context, HoneAddress source, int64_t* value) {
  Driver()->download(&context->device->gpu, value, Resolve(context, source), sizeof *value);
  return Finish(context);
}

/* Moves a port's bytes between the caller's buffer and the context's. Says whether the caller's is
   on the host. */
static bool Move(HoneContext* context, int port, bool is_on_device) {
  HoneGpu* gpu = &context->device->gpu;
  const int64_t base = kHoneBaseFirstPort + port;
  const int64_t bytes = context->values[hone_program.ports[port].bytes];
  const HoneGpuAddress own = {context->device->allocations[base].memory};
  const HoneGpuAddress given = {context->bases[base]};
  const bool is_input = port < hone_program.model.num_inputs;
  if (is_on_device && given.memory != context->memory.mappings[base].data) {
    Driver()->copy(gpu, is_input ? own : given, is_input ? given : own, bytes);
    return false;
  }
  if (is_input) Driver()->upload(gpu, own, given.memory, bytes);
  if (!is_input) Driver()->download(gpu, given.memory, own, bytes);
  return true;
}

static int Run(HoneContext* context, bool is_on_device) {
  for (int port = 0; port < PortCount(); ++port) {
    const HonePortLayout* layout = &hone_program.ports[port];
    if (layout->is_late) continue;
    const int code = Grow(context, kHoneBaseFirstPort + port, context->values[layout->room], 0);
    if (code != HONE_OK) return code;
    if (port < hone_program.model.num_inputs) Move(context, port, is_on_device);
  }
  const int code = hone_run_blocks(context);
  if (code != HONE_OK) {
    /* So that the next run finds nothing of this one. */
    ClearStatus(context->device);
    Driver()->finish(&context->device->gpu);
    return code;
  }
  bool must_wait = !is_on_device || hone_program.checks_indices;
  for (int port = hone_program.model.num_inputs; port < PortCount(); ++port)
    must_wait |= Move(context, port, is_on_device);
  return must_wait ? Finish(context) : TakeError(context, HONE_DEVICE_FAILED);
}

int hone_device_run(HoneContext* context, void* const* stream) {
  HoneGpu* gpu = &context->device->gpu;
  if (HasForked(context->device))
    return hone_fail(context, HONE_UNSUPPORTED_DEVICE, "%s", kHoneForkedMessage);
  if (!stream) return Run(context, false);
  if (!Driver()->use_stream)
    return hone_fail(context, HONE_BAD_ARGUMENT, "with OpenCL, only run takes the buffers");
  Driver()->use_stream(gpu, *stream);
  if (gpu->error[0]) return TakeError(context, HONE_BAD_ARGUMENT);
  const int code = Run(context, true);
  Driver()->use_stream(gpu, gpu->own_queue);
  return code;
}
