#include "runtime/executor.h"

#include "runtime/cpu/machine.h"
#include "runtime/system.h"

const HoneVariant* hone_nearest_variant(const HoneCall* call, const int64_t* values) {
  const HoneVariant* nearest = call->variants;
  for (const HoneVariant* other = nearest + 1; other < call->variants + call->num_variants;
       ++other) {
    if (values[other->distance] < values[nearest->distance]) nearest = other;
  }
  return nearest;
}

static HoneFault RunVariant(const HoneFrame* frame, const HoneVariant* variant) {
  if (frame->prepare && !frame->prepare(frame->owner, variant)) {
    return (HoneFault){.failed = kHoneNotPrepared};
  }
  HoneFault fault = {0};
  for (const HoneStep* step = variant->steps; step < variant->steps + variant->num_steps; ++step) {
    hone_pool_run(frame->pool, step->function, frame->buffers + variant->first_address,
                  frame->values[step->work_items]);
    /* A trial has no fallback, and must take its whole time on any data. */
    if (frame->prepare && hone_pool_take_fault(frame->pool, &fault)) return fault;
  }
  hone_pool_take_fault(frame->pool, &fault);
  return fault;
}

static int64_t RunCalls(const HoneFrame* frame, const HoneCall* calls, int64_t count,
                        HoneFault* fault) {
  int64_t start = frame->seconds ? NowNanoseconds() : 0;
  for (int64_t i = 0; i < count; ++i) {
    const HoneVariant* variant = hone_nearest_variant(&calls[i], frame->values);
    *fault = RunVariant(frame, variant);
    if (fault->failed == kHoneUnsuitableData && calls[i].fallback) {
      *fault = RunVariant(frame, calls[i].fallback);
    }
    if (frame->seconds) {
      const int64_t end = NowNanoseconds();
      frame->seconds[variant->timer] += (double)(end - start) * 1e-9;
      start = end;
    }
    if (fault->failed) return i;
  }
  return count;
}

int64_t hone_execute(const HoneFrame* frame, const HoneCall* calls, int64_t count,
                     HoneFault* fault) {
  hone_pool_begin(frame->pool, frame->process, frame->thread_scratch, frame->thread_scratch_bytes);
  const uint64_t mode = hone_enter_float_mode();
  const int64_t done = RunCalls(frame, calls, count, fault);
  hone_restore_float_mode(mode);
  return done;
}
