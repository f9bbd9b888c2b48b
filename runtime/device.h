/* What a context asks of the device that it runs on. A library has either cpu/device.c or
   gpu/device.c. A failure sets the context's last error. */
#pragma once

#include "runtime/context.h"

int hone_device_create(HoneContext* context, const HoneOptions* options);
/* Also after a create that failed. */
void hone_device_destroy(HoneContext* context);

/* Gives a base at least this much memory, and keeps its first `kept` bytes. Negative bytes stand
   for an overflow. */
int hone_device_reserve(HoneContext* context, int64_t base, int64_t bytes, int64_t kept);
int hone_device_store(HoneContext* context, int64_t base, int64_t offset, HoneAddress source,
                      int64_t bytes);
int hone_device_read(HoneContext* context, HoneAddress source, int64_t* value);
int hone_device_run_calls(HoneContext* context, const HoneBlock* block);

/* Calls hone_run_blocks, once the ports are bound. With a `stream`, the caller's buffers are on the
   device. */
int hone_device_run(HoneContext* context, void* const* stream);
