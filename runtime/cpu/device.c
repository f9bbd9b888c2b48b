/* A context on the CPU. */
#include "runtime/device.h"

#include "runtime/cpu/machine.h"
#include "runtime/system.h"

static int32_t DefaultThreads(void) {
  const int32_t tuned = (int32_t)hone_program.threads;
  const int32_t allowed = tuned == 1 ? 1 : hone_allowed_cpus();
  return tuned < allowed ? tuned : allowed;
}

static bool MapBounds(HoneContext* context) {
  for (int64_t i = 0; i < hone_program.num_bounds; ++i) {
    const HoneReservation* bound = &hone_program.bounds[i];
    const int64_t copies = bound->base == kHoneBaseThreadScratch ? context->threads : 1;
    const bool sparse = HasRanges();
    /* Where address space is short, ranges can still grow on demand. */
    if (!hone_memory_bound(&context->memory, bound->base, bound->bytes * copies, sparse) &&
        !sparse) {
      return false;
    }
  }
  return true;
}

static char* Resolve(const HoneContext* context, HoneAddress address) {
  char* base = context->bases[address.base];
  return base ? base + context->values[address.offset] : NULL;
}

/* Scratch is reserved only now, since the variants that do not run may need far more. */
static bool Prepare(void* owner, const HoneVariant* variant) {
  HoneContext* context = owner;
  HoneFrame* frame = &context->frame;
  const int64_t of_thread = context->values[variant->thread_scratch_bytes];
  int64_t of_threads;
  if (__builtin_mul_overflow(of_thread, context->threads, &of_threads)) of_threads = -1;
  if (hone_reserve_on_host(context, kHoneBaseSharedScratch,
                           context->values[variant->shared_scratch_bytes], 0) != HONE_OK ||
      hone_reserve_on_host(context, kHoneBaseThreadScratch, of_threads, 0) != HONE_OK) {
    return false;
  }
  /* The threads' parts stay where they are while they can, and so in their caches. */
  const HoneMapping* scratch = &context->memory.mappings[kHoneBaseThreadScratch];
  if (frame->thread_scratch != scratch->data || context->scratch_capacity != scratch->capacity) {
    context->scratch_capacity = scratch->capacity;
    frame->thread_scratch = scratch->data;
    frame->thread_scratch_bytes = scratch->capacity / context->threads / 64 * 64;
    hone_pool_begin(frame->pool, frame->process, frame->thread_scratch,
                    frame->thread_scratch_bytes);
  }
  for (int64_t i = variant->first_address; i < variant->first_address + variant->num_addresses;
       ++i) {
    void* buffer = Resolve(context, hone_program.addresses[i]);
    /* Most do not change, and a write would evict them from the other threads' caches. */
    if (context->buffers[i] != buffer) context->buffers[i] = buffer;
  }
  return true;
}

int hone_device_create(HoneContext* context, const HoneOptions* options) {
  const char* missing = hone_missing_feature(hone_program.features);
  if (missing) return hone_fail(context, HONE_UNSUPPORTED_CPU, "%s", missing);
  context->threads = options->threads > 0 ? options->threads : DefaultThreads();
  if (MapBounds(context))
    context->frame.pool = hone_pool_create(context->threads, !options->no_spin);
  if (!context->frame.pool)
    return hone_fail(context, HONE_NO_MEMORY, "there is not enough memory for a context");
  context->frame.prepare = Prepare;
  context->frame.owner = context;
  hone_prefer_huge_pages(hone_program.weights, hone_program.weight_bytes);
  return HONE_OK;
}

void hone_device_destroy(HoneContext* context) { hone_pool_destroy(context->frame.pool); }

int hone_device_reserve(HoneContext* context, int64_t base, int64_t bytes, int64_t kept) {
  return hone_reserve_on_host(context, base, bytes, kept);
}

int hone_device_store(HoneContext* context, int64_t base, int64_t offset, HoneAddress source,
                      int64_t bytes) {
  if (bytes > 0) __builtin_memcpy(context->bases[base] + offset, Resolve(context, source), bytes);
  return HONE_OK;
}

int hone_device_read(HoneContext* context, HoneAddress source, int64_t* value) {
  *value = *(const int64_t*)Resolve(context, source);
  return HONE_OK;
}

int hone_device_run_calls(HoneContext* context, const HoneBlock* block) {
  if (block->num_calls == 0) return HONE_OK;
  HoneFault fault;
  const int64_t done = hone_execute(&context->frame, block->calls, block->num_calls, &fault);
  if (done == block->num_calls) return HONE_OK;
  if (fault.failed == kHoneNotPrepared) return HONE_NO_MEMORY;
  return hone_fail_at_index(context, &block->calls[done], fault.value, fault.extent);
}

int hone_device_run(HoneContext* context, void* const* stream) {
  (void)stream;
  return hone_run_blocks(context);
}
