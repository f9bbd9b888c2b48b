/* The C interface. The program's HoneModel points at the hone_ functions here. */
#include <stdatomic.h>

#include "runtime/cpu/machine.h"
#include "runtime/cpu/pool.h"
#include "runtime/executor.h"
#include "runtime/program.h"
#include "runtime/shapes.h"
#include "runtime/system.h"

extern const HoneProgram hone_program __attribute__((visibility("hidden")));

struct HoneContext {
  /* The process that is inside, or 0. A flag would stay set in a child forked during a run. */
  _Atomic int32_t entered_by;
  _Atomic(const char*) error; /* a constant, or `message` */
  char message[512];
  HonePool* pool;
  char* memory; /* the arena and then each thread's scratch */
  int64_t memory_bytes;
  bool bound;     /* whether `buffers` is up to date with `bases` */
  char** bases;   /* by HoneAddress.base */
  void** buffers; /* by address */
  int64_t* values;
  /* set_shapes computes here first, since the caller may pass it shapes that point into `values`.
   */
  int64_t* next_values;
  bool has_shapes; /* whether `values` is valid */
};

static _Atomic(const char*) create_error = "";

static int PortCount(void) {
  return hone_program.model.num_inputs + hone_program.model.num_outputs;
}

static int64_t ValueCount(void) { return hone_program.num_sizes + hone_program.num_formulas; }

static int64_t ContextBytes(void) {
  const int64_t pointers = kHoneBaseFirstPort + PortCount() + hone_program.num_addresses;
  return (int64_t)(sizeof(HoneContext) + pointers * sizeof(void*) +
                   2 * ValueCount() * sizeof(int64_t));
}

static int FailWithoutContext(int code, const char* message) {
  atomic_store(&create_error, message);
  return code;
}

__attribute__((format(printf, 3, 4))) static int Fail(HoneContext* context, int code,
                                                      const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context->message, sizeof context->message, format, arguments);
  va_end(arguments);
  atomic_store(&context->error, context->message);
  return code;
}

static int Enter(HoneContext* context, int32_t process) {
  if (!context) return FailWithoutContext(HONE_BAD_ARGUMENT, "the context is NULL");
  if (atomic_exchange(&context->entered_by, process) != process) return HONE_OK;
  atomic_store(&context->error, "the context is in use; give each thread a context of its own");
  return HONE_BUSY;
}

static int Leave(HoneContext* context, int code) {
  atomic_store(&context->entered_by, 0);
  return code;
}

void hone_destroy(HoneContext* context) {
  if (!context) return;
  hone_pool_destroy(context->pool);
  hone_unmap_memory(context->memory, context->memory_bytes);
  hone_unmap_memory(context, ContextBytes());
}

/* The caller's struct may be shorter or longer than ours. */
static HoneOptions ReadOptions(const HoneOptions* given) {
  HoneOptions options = {0};
  if (!given) return options;
  enum { kFirstVersionSize = 12 };
  const int32_t size = options.struct_size =
      given->struct_size == 0 ? kFirstVersionSize : given->struct_size;
  if (size > (int32_t)offsetof(HoneOptions, threads)) options.threads = given->threads;
  if (size > (int32_t)offsetof(HoneOptions, no_spin)) options.no_spin = given->no_spin;
  return options;
}

static int32_t DefaultThreads(void) {
  const int32_t tuned = (int32_t)hone_program.threads;
  const int32_t allowed = tuned == 1 ? 1 : hone_allowed_cpus();
  return tuned < allowed ? tuned : allowed;
}

int hone_create(const HoneOptions* given, HoneContext** result) {
  if (!result) return FailWithoutContext(HONE_BAD_ARGUMENT, "create needs a place for the context");
  *result = NULL;
  const HoneOptions options = ReadOptions(given);
  if (options.struct_size < 0 || options.struct_size % sizeof(int32_t) != 0) {
    return FailWithoutContext(HONE_BAD_ARGUMENT, "options.struct_size must be sizeof(HoneOptions)");
  }
  if (options.threads < 0 || options.threads > kHoneMaxThreads) {
    return FailWithoutContext(HONE_BAD_ARGUMENT, "options.threads must be from 0 to 1024");
  }
  const char* missing = hone_missing_feature(hone_program.features);
  if (missing) return FailWithoutContext(HONE_UNSUPPORTED_CPU, missing);

  const int32_t threads = options.threads > 0 ? options.threads : DefaultThreads();
  HoneContext* context = hone_map_memory(ContextBytes());
  if (context) {
    context->memory_bytes = hone_program.arena_bytes + threads * hone_program.thread_scratch_bytes;
    context->memory = hone_program.num_sizes > 0 ? hone_map_sparse_memory(context->memory_bytes)
                                                 : hone_map_memory(context->memory_bytes);
    if (context->memory) context->pool = hone_pool_create(threads, !options.no_spin);
  }
  if (!context || !context->pool) {
    hone_destroy(context);
    return FailWithoutContext(HONE_NO_MEMORY, "there is not enough memory for a context");
  }
  hone_prefer_huge_pages(hone_program.weights, hone_program.weight_bytes);
  atomic_store(&context->error, "");
  context->bases = (char**)(context + 1);
  context->buffers = (void**)(context->bases + kHoneBaseFirstPort + PortCount());
  context->bases[kHoneBaseWeights] = (char*)hone_program.weights;
  context->bases[kHoneBaseArena] = context->memory;
  context->values = (int64_t*)(context->buffers + hone_program.num_addresses);
  context->next_values = context->values + ValueCount();
  context->bases[kHoneBaseValues] = (char*)context->values;
  context->has_shapes = hone_program.num_sizes == 0;
  if (context->has_shapes) hone_evaluate_formulas(&hone_program, context->values);
  *result = context;
  return HONE_OK;
}

static int SetShapes(HoneContext* context, const int64_t* const* shapes) {
  /* After a refusal, no run may go on with the shapes before it. */
  context->has_shapes = hone_program.num_sizes == 0;
  context->bound = false;
  for (int i = 0; i < hone_program.model.num_inputs; ++i) {
    const HoneTensor* input = &hone_program.model.inputs[i];
    if (input->rank > 0 && (!shapes || !shapes[i])) {
      return Fail(context, HONE_BAD_ARGUMENT, "the shape of input \"%.300s\" is NULL", input->name);
    }
  }
  const HoneMessage message = {context->message, sizeof context->message};
  if (!hone_resolve_shapes(&hone_program, shapes, context->next_values, message)) {
    atomic_store(&context->error, context->message);
    return HONE_BAD_SHAPE;
  }
  for (int64_t i = 0; i < ValueCount(); ++i) context->values[i] = context->next_values[i];
  context->has_shapes = true;
  return HONE_OK;
}

int hone_set_shapes(HoneContext* context, const int64_t* const* shapes) {
  const int code = Enter(context, getpid());
  return code != HONE_OK ? code : Leave(context, SetShapes(context, shapes));
}

const int64_t* hone_output_shape(const HoneContext* context, int32_t output) {
  if (!context || output < 0 || output >= hone_program.model.num_outputs) return NULL;
  if (hone_program.num_sizes == 0 || !context->has_shapes)
    return hone_program.model.outputs[output].shape;
  return context->values + hone_program.ports[hone_program.model.num_inputs + output].first_extent;
}

static const char* PortKind(int port) {
  return port < hone_program.model.num_inputs ? "input" : "output";
}

static const char* PortName(int port) {
  const HoneModel* model = &hone_program.model;
  return port < model->num_inputs ? model->inputs[port].name
                                  : model->outputs[port - model->num_inputs].name;
}

static int64_t PortBytes(const HoneContext* context, int port) {
  return context->values[hone_program.ports[port].bytes];
}

static int CheckPort(HoneContext* context, int port) {
  char* const* buffers = context->bases + kHoneBaseFirstPort;
  const int64_t bytes = PortBytes(context, port);
  const uintptr_t start = (uintptr_t)buffers[port];
  if (bytes == 0) return HONE_OK;
  if (start == 0 || start % hone_program.ports[port].alignment != 0) {
    return Fail(context, HONE_BAD_ARGUMENT, "the buffer of %s \"%.300s\" is %s", PortKind(port),
                PortName(port), start == 0 ? "NULL" : "not aligned to its element type");
  }
  if (port < hone_program.model.num_inputs) return HONE_OK;
  for (int other = 0; other < port; ++other) {
    const uintptr_t other_start = (uintptr_t)buffers[other];
    const int64_t other_bytes = PortBytes(context, other);
    if (other_bytes > 0 && start < other_start + other_bytes && other_start < start + bytes) {
      return Fail(context, HONE_BAD_ARGUMENT, "output \"%.200s\" overlaps %s \"%.200s\"",
                  PortName(port), PortKind(other), PortName(other));
    }
  }
  return HONE_OK;
}

/* Checks the ports and resolves every address, unless the buffers are those of the last run. */
static int Bind(HoneContext* context, const void* const* inputs, void* const* outputs) {
  const int num_inputs = hone_program.model.num_inputs;
  for (int port = 0; port < PortCount(); ++port) {
    const void* const* list = port < num_inputs ? inputs : (const void* const*)outputs;
    if (!list) return Fail(context, HONE_BAD_ARGUMENT, "the list of %ss is NULL", PortKind(port));
    char* buffer = (char*)list[port < num_inputs ? port : port - num_inputs];
    /* A kernel may read the start of an empty tensor, and discard it. */
    if (PortBytes(context, port) == 0) buffer = context->memory;
    if (context->bases[kHoneBaseFirstPort + port] != buffer) context->bound = false;
    context->bases[kHoneBaseFirstPort + port] = buffer;
  }
  if (context->bound) return HONE_OK;
  for (int port = 0; port < PortCount(); ++port) {
    const int code = CheckPort(context, port);
    if (code != HONE_OK) return code;
  }
  for (int64_t i = 0; i < hone_program.num_addresses; ++i) {
    const HoneAddress* address = &hone_program.addresses[i];
    char* base = context->bases[address->base];
    void* buffer = base ? base + address->offset : NULL;
    /* Most do not change, and a write would evict them from the other threads' caches. */
    if (context->buffers[i] != buffer) context->buffers[i] = buffer;
  }
  context->bound = true;
  return HONE_OK;
}

static int RunProgram(HoneContext* context, int32_t process, double* seconds) {
  const HoneFrame frame = {.pool = context->pool,
                           .process = process,
                           .thread_scratch = context->memory + hone_program.arena_bytes,
                           .thread_scratch_bytes = hone_program.thread_scratch_bytes,
                           .buffers = context->buffers,
                           .values = context->values,
                           .seconds = seconds};
  HoneFault fault;
  const int64_t done = hone_execute(&frame, hone_program.calls, hone_program.num_calls, &fault);
  if (done == hone_program.num_calls) return HONE_OK;
  return Fail(context, HONE_BAD_INDEX,
              "tensor \"%.300s\" holds the index %ld, outside the valid range [%ld, %ld]",
              hone_program.calls[done].index_name, fault.value, -fault.extent, fault.extent - 1);
}

static int Execute(HoneContext* context, const void* const* inputs, void* const* outputs,
                   bool timed, double* seconds) {
  const int32_t process = getpid();
  int code = Enter(context, process);
  if (code != HONE_OK) return code;
  if (timed && !seconds && hone_program.num_subgraphs > 0) {
    return Leave(context, Fail(context, HONE_BAD_ARGUMENT, "profile needs a place for the times"));
  }
  if (!context->has_shapes) {
    return Leave(context,
                 Fail(context, HONE_BAD_SHAPE,
                      "the library takes a range of shapes; call set_shapes before it runs"));
  }
  code = Bind(context, inputs, outputs);
  if (code != HONE_OK) return Leave(context, code);
  for (int64_t i = 0; timed && i < hone_program.num_subgraphs; ++i) seconds[i] = 0;
  return Leave(context, RunProgram(context, process, seconds));
}

int hone_run(HoneContext* context, const void* const* inputs, void* const* outputs) {
  return Execute(context, inputs, outputs, false, NULL);
}

int hone_profile(HoneContext* context, const void* const* inputs, void* const* outputs,
                 double* seconds) {
  return Execute(context, inputs, outputs, true, seconds);
}

const char* hone_last_error(const HoneContext* context) {
  return atomic_load(context ? &context->error : &create_error);
}

__attribute__((visibility("default"))) const HoneModel* hone_model(void) {
  return &hone_program.model;
}
