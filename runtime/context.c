/* The C interface. The program's HoneModel points at the hone_ functions here. */
#include "runtime/context.h"

#include "runtime/cpu/machine.h"
#include "runtime/cpu/pool.h"
#include "runtime/device.h"
#include "runtime/state.h"
#include "runtime/system.h"

static _Atomic(const char*) create_error = "";

static int64_t ContextBytes(void) {
  const int64_t words = hone_program.num_bases + hone_program.num_addresses +
                        2 * hone_program.num_values + hone_program.num_sizes +
                        hone_program.num_kept;
  return (int64_t)(sizeof(HoneContext) + hone_program.num_bases * sizeof(HoneMapping) +
                   words * sizeof(int64_t));
}

static int FailWithoutContext(int code, const char* message) {
  atomic_store(&create_error, message);
  return code;
}

int hone_fail(HoneContext* context, int code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context->message, sizeof context->message, format, arguments);
  va_end(arguments);
  atomic_store(&context->error, context->message);
  return code;
}

int hone_enter(HoneContext* context, int32_t process) {
  if (!context) return FailWithoutContext(HONE_BAD_ARGUMENT, "the context is NULL");
  if (atomic_exchange(&context->entered_by, process) != process) return HONE_OK;
  atomic_store(&context->error, "the context is in use; give each thread a context of its own");
  return HONE_BUSY;
}

int hone_leave(HoneContext* context, int code) {
  atomic_store(&context->entered_by, 0);
  return code;
}

void hone_destroy(HoneContext* context) {
  if (!context) return;
  hone_device_destroy(context);
  hone_memory_free(&context->memory);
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
  if (size > (int32_t)offsetof(HoneOptions, seed)) options.seed = given->seed;
  if (size > (int32_t)offsetof(HoneOptions, gpu)) options.gpu = given->gpu;
  return options;
}

/* The context's arrays follow it. */
static void PlaceArrays(HoneContext* context) {
  context->memory = (HoneMemory){(HoneMapping*)(context + 1), hone_program.num_bases};
  context->bases = (char**)(context->memory.mappings + hone_program.num_bases);
  context->buffers = (void**)(context->bases + hone_program.num_bases);
  context->values = (int64_t*)(context->buffers + hone_program.num_addresses);
  context->next_values = context->values + hone_program.num_values;
  context->draws = (uint64_t*)(context->next_values + hone_program.num_values);
  context->kept = (int64_t*)(context->draws + hone_program.num_sizes);
  for (int64_t i = 0; i < hone_program.model.num_states; ++i) {
    context->memory.mappings[hone_program.states[i].base].is_state = true;
  }
  context->bases[kHoneBaseWeights] = (char*)hone_program.weights;
  context->bases[kHoneBaseValues] = (char*)context->values;
  context->frame.buffers = context->buffers;
  context->frame.values = context->values;
}

/* In turn, so that a message outlasts the failures of a few other threads. */
static const char* KeptMessage(const HoneContext* context) {
  enum { kKept = 8 };
  static char messages[kKept][sizeof context->message];
  static _Atomic uint32_t count;
  return __builtin_memcpy(messages[atomic_fetch_add(&count, 1) % kKept], context->message,
                          sizeof context->message);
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
  if (options.gpu < 0)
    return FailWithoutContext(HONE_BAD_ARGUMENT, "options.gpu must not be negative");

  HoneContext* context = hone_map_memory(ContextBytes());
  if (!context)
    return FailWithoutContext(HONE_NO_MEMORY, "there is not enough memory for a context");
  PlaceArrays(context);
  const int code = hone_device_create(context, &options);
  if (code != HONE_OK) {
    FailWithoutContext(code, KeptMessage(context));
    hone_destroy(context);
    return code;
  }
  atomic_store(&context->error, "");
  context->seed = (uint32_t)options.seed;
  context->entropy =
      context->seed ? context->seed : (uint64_t)NowNanoseconds() ^ (uintptr_t)context;
  context->has_shapes = !HasRanges();
  for (int64_t i = 0; i < hone_program.num_values; ++i) context->values[i] = -1;
  /* The first run checks what this would refuse. */
  context->state_changed = hone_program.model.num_states > 0;
  if (context->has_shapes) {
    hone_resolve_shapes(&hone_program, NULL, NULL, context->values,
                        (HoneMessage){context->message, sizeof context->message});
  }
  *result = context;
  return HONE_OK;
}

static int SetShapes(HoneContext* context, const int64_t* const* shapes) {
  /* After a refusal, no run may go on with the shapes before it. */
  context->has_shapes = !HasRanges();
  context->has_outputs = false;
  for (int i = 0; i < hone_program.model.num_inputs; ++i) {
    const HoneTensor* input = &hone_program.model.inputs[i];
    if (input->rank > 0 && (!shapes || !shapes[i])) {
      return hone_fail(context, HONE_BAD_ARGUMENT, "the shape of input \"%.300s\" is NULL",
                       input->name);
    }
  }
  const HoneMessage message = {context->message, sizeof context->message};
  if (!hone_resolve_shapes(&hone_program, shapes, KeptExtents(context), context->next_values,
                           message)) {
    atomic_store(&context->error, context->message);
    return HONE_BAD_SHAPE;
  }
  for (int64_t i = 0; i < hone_program.num_values; ++i)
    context->values[i] = context->next_values[i];
  context->state_changed = false;
  const int code = hone_reserve_block(context, hone_program.blocks);
  if (code == HONE_OK) context->has_shapes = true;
  return code;
}

int hone_set_shapes(HoneContext* context, const int64_t* const* shapes) {
  const int code = hone_enter(context, getpid());
  return code != HONE_OK ? code : hone_leave(context, SetShapes(context, shapes));
}

const int64_t* hone_output_shape(const HoneContext* context, int32_t output) {
  if (!context || output < 0 || output >= hone_program.model.num_outputs) return NULL;
  if (hone_program.num_sizes == 0 || !context->has_shapes)
    return hone_program.model.outputs[output].shape;
  return context->values + hone_program.ports[hone_program.model.num_inputs + output].first_extent;
}

const void* hone_output_data(const HoneContext* context, int32_t output) {
  if (!context || !context->has_outputs || output < 0 || output >= hone_program.model.num_outputs) {
    return NULL;
  }
  return context->bases[kHoneBaseFirstPort + hone_program.model.num_inputs + output];
}

static const char* PortKind(int port) {
  return port < hone_program.model.num_inputs ? "input" : "output";
}

static const char* PortName(int port) {
  const HoneModel* model = &hone_program.model;
  return port < model->num_inputs ? model->inputs[port].name
                                  : model->outputs[port - model->num_inputs].name;
}

/* Of a buffer of the caller's, and otherwise 0. */
static int64_t GivenBytes(const HoneContext* context, int port) {
  const int64_t base = kHoneBaseFirstPort + port;
  const bool is_own = context->bases[base] == context->memory.mappings[base].data;
  return is_own ? 0 : context->values[hone_program.ports[port].bytes];
}

static int CheckOverlap(HoneContext* context, int port) {
  char* const* buffers = context->bases + kHoneBaseFirstPort;
  const int64_t bytes = GivenBytes(context, port);
  const uintptr_t start = (uintptr_t)buffers[port];
  for (int other = 0; other < port; ++other) {
    const uintptr_t other_start = (uintptr_t)buffers[other];
    const int64_t other_bytes = GivenBytes(context, other);
    if (bytes > 0 && other_bytes > 0 && start < other_start + other_bytes &&
        other_start < start + bytes) {
      return hone_fail(context, HONE_BAD_ARGUMENT, "output \"%.200s\" overlaps %s \"%.200s\"",
                       PortName(port), PortKind(other), PortName(other));
    }
  }
  return HONE_OK;
}

static int BindPort(HoneContext* context, int port, char* buffer) {
  const HonePortLayout* layout = &hone_program.ports[port];
  const bool is_input = port < hone_program.model.num_inputs;
  const int64_t base = kHoneBaseFirstPort + port;
  if (layout->is_late) {
    context->bases[base] = context->memory.mappings[base].data;
    if (!buffer) return HONE_OK;
    return hone_fail(context, HONE_BAD_ARGUMENT,
                     "the size of output \"%.300s\" depends on data; give NULL for its buffer, and "
                     "call output_data after the run",
                     PortName(port));
  }
  /* A kernel may read a row of an empty tensor, and discard it. */
  if (context->values[layout->bytes] == 0 || (!buffer && !is_input)) {
    return hone_reserve_on_host(context, base, context->values[layout->room], 0);
  }
  if (!buffer || (uintptr_t)buffer % layout->alignment != 0) {
    return hone_fail(context, HONE_BAD_ARGUMENT, "the buffer of %s \"%.300s\" is %s",
                     PortKind(port), PortName(port),
                     !buffer ? "NULL" : "not aligned to its element type");
  }
  context->bases[base] = buffer;
  return is_input ? HONE_OK : CheckOverlap(context, port);
}

static int Bind(HoneContext* context, const void* const* inputs, void* const* outputs) {
  const int num_inputs = hone_program.model.num_inputs;
  for (int port = 0; port < PortCount(); ++port) {
    const void* const* list = port < num_inputs ? inputs : (const void* const*)outputs;
    if (!list)
      return hone_fail(context, HONE_BAD_ARGUMENT, "the list of %ss is NULL", PortKind(port));
    const int code =
        BindPort(context, port, (char*)list[port < num_inputs ? port : port - num_inputs]);
    if (code != HONE_OK) return code;
  }
  return HONE_OK;
}

/* A run overwrites what output_data gave, or unmaps it. */
static int CheckOwnership(HoneContext* context, const void* const* inputs) {
  const int num_inputs = hone_program.model.num_inputs;
  for (int output = num_inputs; inputs && output < PortCount(); ++output) {
    const HoneMapping* own = &context->memory.mappings[kHoneBaseFirstPort + output];
    for (int input = 0; own->data && input < num_inputs; ++input) {
      if ((uintptr_t)inputs[input] - (uintptr_t)own->data >= (uintptr_t)own->capacity) continue;
      return hone_fail(
          context, HONE_BAD_ARGUMENT,
          "input \"%.200s\" is the context's buffer of output \"%.200s\"; copy it first",
          PortName(input), PortName(output));
    }
  }
  return HONE_OK;
}

static int Execute(HoneContext* context, const void* const* inputs, void* const* outputs,
                   bool timed, double* seconds, void* const* stream) {
  const int32_t process = getpid();
  int code = hone_enter(context, process);
  if (code != HONE_OK) return code;
  if (timed && !seconds && hone_program.num_subgraphs > 0) {
    return hone_leave(context,
                      hone_fail(context, HONE_BAD_ARGUMENT, "profile needs a place for the times"));
  }
  if (!context->has_shapes) {
    return hone_leave(
        context, hone_fail(context, HONE_BAD_SHAPE,
                           "the library takes a range of shapes; call set_shapes before it runs"));
  }
  context->has_outputs = false;
  code = CheckOwnership(context, inputs);
  if (code == HONE_OK) code = hone_state_begin(context);
  if (code != HONE_OK) return hone_leave(context, code);
  hone_memory_trim(&context->memory);
  code = Bind(context, inputs, outputs);
  if (code != HONE_OK) return hone_leave(context, code);
  for (int64_t i = 0; timed && i < hone_program.num_subgraphs; ++i) seconds[i] = 0;
  context->frame.process = process;
  context->frame.seconds = seconds;
  code = hone_device_run(context, stream);
  hone_state_end(context, code == HONE_OK);
  context->has_outputs = code == HONE_OK;
  return hone_leave(context, code);
}

int hone_run(HoneContext* context, const void* const* inputs, void* const* outputs) {
  return Execute(context, inputs, outputs, false, NULL, NULL);
}

int hone_run_device(HoneContext* context, const void* const* inputs, void* const* outputs,
                    void* stream) {
  return Execute(context, inputs, outputs, false, NULL, &stream);
}

int hone_profile(HoneContext* context, const void* const* inputs, void* const* outputs,
                 double* seconds) {
  return Execute(context, inputs, outputs, true, seconds, NULL);
}

const char* hone_last_error(const HoneContext* context) {
  return atomic_load(context ? &context->error : &create_error);
}

__attribute__((visibility("default"))) const HoneModel* hone_model(void) {
  return &hone_program.model;
}
