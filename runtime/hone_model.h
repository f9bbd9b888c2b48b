/* The C interface that every Hone library shares. */
#ifndef HONE_MODEL_INTERFACE_1
#define HONE_MODEL_INTERFACE_1

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Never grows. */
typedef struct HoneTensor {
  const char* name; /* exactly as in the ONNX file */
  int32_t dtype;    /* ONNX TensorProto.DataType */
  int32_t rank;
  const int64_t* shape;         /* -1 where the size has a range */
  const char* const* dim_names; /* "" where a size has no name */
} HoneTensor;

/* May grow at the end. Zero means the default. */
typedef struct HoneOptions {
  int32_t struct_size; /* sizeof(HoneOptions) */
  int32_t threads;     /* default: as tuned, but no more than affinity and quota allow */
  int32_t no_spin;     /* sleep at once between parallel steps */
  int32_t seed;        /* of the random operators; default: another one for each context */
  int32_t gpu;         /* which of this machine's, for a library that needs one */
} HoneOptions;

enum {
  HONE_OK,
  HONE_BAD_ARGUMENT,
  HONE_BAD_SHAPE,
  HONE_BAD_INDEX,
  HONE_UNSUPPORTED_CPU,
  HONE_NO_MEMORY,
  HONE_BUSY,
  HONE_UNSUPPORTED_DEVICE,
  HONE_DEVICE_FAILED
};

/* Working memory and threads for one run at a time. Contexts share the weights. */
typedef struct HoneContext HoneContext;

/* May grow at the end; abi_version stays 1. */
typedef struct HoneModel {
  int32_t abi_version;
  int32_t struct_size;
  int32_t num_inputs; /* in graph order, without those that have an initializer */
  int32_t num_outputs;
  const HoneTensor* inputs;
  const HoneTensor* outputs;
  const char* info; /* JSON: Hone version, model hash, target, threads, ranges, subgraphs */

  int (*create)(const HoneOptions* options /* or NULL */, HoneContext** context);
  void (*destroy)(HoneContext* context);
  /* Needed only with ranges: before the first run, and whenever the shapes change. */
  int (*set_shapes)(HoneContext* context, const int64_t* const* input_shapes);
  /* For the shapes last set; valid until they are set again. A size that depends on data is -1
     until a run has found it. */
  const int64_t* (*output_shape)(const HoneContext* context, int32_t output);
  /* Buffers are the caller's: dense, row-major and aligned to their element type. An output may
     not overlap another buffer. One that is NULL goes to output_data; one whose size depends on
     data must be NULL. */
  int (*run)(HoneContext* context, const void* const* inputs, void* const* outputs);
  int (*profile)(HoneContext* context, const void* const* inputs, void* const* outputs,
                 double* seconds /* one for each subgraph in info */);
  const char* (*last_error)(const HoneContext* context /* NULL after a failed create */);
  /* An output that the last run was given as NULL. The context owns it until the next call. */
  const void* (*output_data)(const HoneContext* context, int32_t output);
  /* As run, but the buffers are in a CUDA device's memory, and the work is queued on this CUstream.
     In a library for a CPU it is run. */
  int (*run_device)(HoneContext* context, const void* const* inputs, void* const* outputs,
                    void* stream);

  /* With --state, a context keeps some outputs for its next run, and they are no ports. A run that
     fails leaves them as they were. */
  int (*reset_state)(HoneContext* context);
  int64_t num_states;
  const HoneTensor* states; /* named as the model's inputs */
  /* NULL while the state is empty. Valid until the next call. */
  const int64_t* (*state_shape)(const HoneContext* context, int32_t state);
  /* These copy all the states, dense and row-major, to save or to fork a conversation. set_state
     takes NULL for zeros. */
  int (*get_state)(HoneContext* context, void* const* buffers);
  int (*set_state)(HoneContext* context, const int64_t* const* shapes, const void* const* buffers);
} HoneModel;

const HoneModel* hone_model(void);

#ifdef __cplusplus
}
#endif

#endif
