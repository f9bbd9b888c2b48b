/* Calls a loaded library, on Python's stable ABI. What needs converting or explaining is left to
   _model.py. */
#define Py_LIMITED_API 0x030B0000 /* NOLINT(readability-identifier-naming) */
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "hone_model.h"

/* A HoneContext, with the room that one call needs. */
typedef struct Context {
  struct Context* next; /* among the idle ones */
  HoneContext* handle;
  bool has_shapes;
  int64_t* sizes;          /* of all inputs, in turn */
  const int64_t** shapes;  /* by input, into `sizes` */
  Py_buffer* views;        /* by port */
  void** buffers;          /* by port */
  PyObject* output_shapes; /* a list of tuples, with None where data decide */
} Context;

/* The GIL guards `idle`, which unlike a lock survives a fork. */
typedef struct {
  PyObject ob_base;
  const HoneModel* model;
  HoneOptions options;
  Context* idle;
  int calls_with_spare; /* in a row, that left a context idle */
  PyObject* code;       /* keeps the library loaded */
  PyObject* names;      /* a tuple, by port */
  PyObject* dtypes;     /* the same */
  PyObject* error;      /* the exception for what is not the caller's mistake */
} Runner;

static PyObject* ndarray;
static PyObject* empty;
static PyObject* dtype_name;

static PyObject* Fail(const Runner* self, const Context* context, int code) {
  const bool is_mistake =
      code == HONE_BAD_ARGUMENT || code == HONE_BAD_SHAPE || code == HONE_BAD_INDEX;
  return PyErr_Format(context && is_mistake ? PyExc_ValueError : self->error, "%s",
                      self->model->last_error(context ? context->handle : NULL));
}

static void FreeContext(const Runner* self, Context* context) {
  self->model->destroy(context->handle);
  Py_XDECREF(context->output_shapes);
  PyMem_Free(context);
}

static Context* TakeContext(Runner* self) {
  Context* context = self->idle;
  if (context) {
    self->idle = context->next;
    return context;
  }
  const HoneModel* model = self->model;
  const size_t ports = model->num_inputs + model->num_outputs;
  size_t axes = 0;
  for (int i = 0; i < model->num_inputs; ++i) axes += model->inputs[i].rank;
  context = PyMem_Calloc(1, sizeof *context + ports * (sizeof(Py_buffer) + 2 * sizeof(void*)) +
                                axes * sizeof(int64_t));
  if (!context) return (Context*)PyErr_NoMemory();
  context->views = (Py_buffer*)(context + 1);
  context->buffers = (void**)(context->views + ports);
  context->shapes = (const int64_t**)(context->buffers + ports);
  context->sizes = (int64_t*)(context->shapes + ports);
  const int code = model->create(&self->options, &context->handle);
  if (code == HONE_OK) return context;
  FreeContext(self, context);
  return (Context*)Fail(self, NULL, code);
}

static void GiveBack(Runner* self, Context* context) {
  /* Those that a burst of threads has left would otherwise keep their memory for good. */
  enum { kCallsBeforeTrim = 64 };
  if (!self->idle) self->calls_with_spare = 0;
  if (self->calls_with_spare < kCallsBeforeTrim) {
    ++self->calls_with_spare;
  } else {
    FreeContext(self, TakeContext(self));
  }
  context->next = self->idle;
  self->idle = context;
}

static bool Hold(Context* context, int port, PyObject* array, int flags) {
  if (PyObject_GetBuffer(array, &context->views[port], PyBUF_C_CONTIGUOUS | flags) != 0) {
    return false;
  }
  context->buffers[port] = context->views[port].buf;
  return true;
}

/* Whether it is a dense, aligned array of the input's type, and of its shape where that is fixed.
 */
static bool HoldInput(const Runner* self, Context* context, int input, PyObject* value) {
  if (!value || (PyObject*)Py_TYPE(value) != ndarray) return false;
  PyObject* dtype = PyObject_GetAttr(value, dtype_name);
  const bool has_type =
      dtype && PyObject_RichCompareBool(dtype, PyTuple_GetItem(self->dtypes, input), Py_EQ) == 1;
  Py_XDECREF(dtype);
  if (!has_type || !Hold(context, input, value, 0)) return false;
  const Py_buffer* view = &context->views[input];
  const HoneTensor* tensor = &self->model->inputs[input];
  bool fits = view->ndim == tensor->rank &&
              (view->len == 0 || (uintptr_t)view->buf % (uintptr_t)view->itemsize == 0);
  for (int axis = 0; fits && axis < tensor->rank; ++axis) {
    fits = tensor->shape[axis] < 0 || tensor->shape[axis] == view->shape[axis];
  }
  return fits;
}

/* A tuple, or None if a size is not yet known. */
static PyObject* OutputShape(const Runner* self, const Context* context, int output) {
  const int64_t* sizes = self->model->output_shape(context->handle, output);
  const int rank = self->model->outputs[output].rank;
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] < 0) Py_RETURN_NONE;
  }
  PyObject* shape = PyTuple_New(rank);
  for (int axis = 0; shape && axis < rank; ++axis) {
    PyObject* size = PyLong_FromLongLong(sizes[axis]);
    if (!size || PyTuple_SetItem(shape, axis, size) != 0) Py_CLEAR(shape);
  }
  return shape;
}

static bool SetShapes(const Runner* self, Context* context) {
  const HoneModel* model = self->model;
  int64_t* size = context->sizes;
  for (int input = 0; input < model->num_inputs; ++input) {
    context->shapes[input] = size;
    for (int axis = 0; axis < model->inputs[input].rank; ++axis, ++size) {
      context->has_shapes = context->has_shapes && *size == context->views[input].shape[axis];
      *size = context->views[input].shape[axis];
    }
  }
  if (context->has_shapes) return true;
  const int code = model->set_shapes(context->handle, context->shapes);
  if (code != HONE_OK) return Fail(self, context, code);
  Py_XDECREF(context->output_shapes);
  context->output_shapes = PyList_New(model->num_outputs);
  for (int output = 0; context->output_shapes && output < model->num_outputs; ++output) {
    PyObject* shape = OutputShape(self, context, output);
    if (!shape || PyList_SetItem(context->output_shapes, output, shape) != 0) return false;
  }
  return context->has_shapes = context->output_shapes != NULL;
}

/* Puts an array into the results, and holds its memory. It takes over the reference. */
static bool HoldOutput(const Runner* self, Context* context, int output, PyObject* array,
                       PyObject* results) {
  return array && PyList_SetItem(results, output, array) == 0 &&
         Hold(context, self->model->num_inputs + output, array, PyBUF_WRITABLE);
}

static PyObject* NewArray(const Runner* self, int output, PyObject* shape) {
  PyObject* dtype = PyTuple_GetItem(self->dtypes, self->model->num_inputs + output);
  return PyObject_CallFunctionObjArgs(empty, shape, dtype, NULL);
}

static bool CopyLateOutput(const Runner* self, Context* context, int output, PyObject* results) {
  /* Hone 0.1.0's struct ends before output_data. */
  if (self->model->struct_size <= (int32_t)offsetof(HoneModel, output_data)) {
    return PyErr_Format(self->error, "the library has an output of unknown size");
  }
  PyObject* shape = OutputShape(self, context, output);
  PyObject* array = shape ? NewArray(self, output, shape) : NULL;
  Py_XDECREF(shape);
  if (!HoldOutput(self, context, output, array, results)) return false;
  const Py_buffer* view = &context->views[self->model->num_inputs + output];
  if (view->len > 0)
    memcpy(view->buf, self->model->output_data(context->handle, output), view->len);
  return true;
}

static bool Compute(const Runner* self, Context* context, PyObject* provide, PyObject* results) {
  const HoneModel* model = self->model;
  void** outputs = context->buffers + model->num_inputs;
  for (int output = 0; output < model->num_outputs; ++output) {
    PyObject* shape = PyList_GetItem(context->output_shapes, output);
    PyObject* array = NULL;
    if (provide) {
      array = PyObject_CallFunction(provide, "iO", output, shape);
    } else {
      array = shape == Py_None ? Py_NewRef(Py_None) : NewArray(self, output, shape);
    }
    outputs[output] = NULL;
    if (array == Py_None) {
      PyList_SetItem(results, output, array);
    } else if (!HoldOutput(self, context, output, array, results)) {
      return false;
    }
  }
  PyThreadState* thread = PyEval_SaveThread();
  const int code = model->run(context->handle, (const void* const*)context->buffers, outputs);
  PyEval_RestoreThread(thread);
  if (code != HONE_OK) return Fail(self, context, code);
  for (int output = 0; output < model->num_outputs; ++output) {
    const bool is_late = PyList_GetItem(results, output) == Py_None;
    if (is_late && !CopyLateOutput(self, context, output, results)) return false;
  }
  return true;
}

static bool KeepsState(const HoneModel* model) {
  return model->struct_size > (int32_t)offsetof(HoneModel, num_states) && model->num_states > 0;
}

static PyObject* Run(PyObject* object, PyObject* const* arguments, Py_ssize_t count) {
  Runner* self = (Runner*)object;
  const HoneModel* model = self->model;
  if (count < 1 || count > 2) return PyErr_Format(PyExc_TypeError, "run takes 1 or 2 arguments");
  PyObject* feed = arguments[0];
  if (!PyDict_CheckExact(feed) || PyDict_Size(feed) != model->num_inputs) Py_RETURN_NONE;
  Context* context = TakeContext(self);
  if (!context) return NULL;
  bool is_ready = true;
  for (int input = 0; is_ready && input < model->num_inputs; ++input) {
    PyObject* value = PyDict_GetItemWithError(feed, PyTuple_GetItem(self->names, input));
    is_ready = HoldInput(self, context, input, value);
  }
  PyObject* results = NULL;
  if (!is_ready) {
    PyErr_Clear();
    results = Py_NewRef(Py_None);
  } else if (SetShapes(self, context)) {
    results = PyList_New(model->num_outputs);
    if (results && !Compute(self, context, count == 2 ? arguments[1] : NULL, results)) {
      Py_CLEAR(results);
    }
  }
  for (int port = 0; port < model->num_inputs + model->num_outputs; ++port) {
    PyBuffer_Release(&context->views[port]); /* which ignores one that holds nothing */
  }
  /* The outputs' shapes may follow the state's. */
  if (KeepsState(model)) context->has_shapes = false;
  GiveBack(self, context);
  return results;
}

static PyObject* Handle(PyObject* object, PyObject* Py_UNUSED(nothing)) {
  const Context* context = ((Runner*)object)->idle;
  return PyLong_FromVoidPtr(context ? context->handle : NULL);
}

static void FreeRunner(PyObject* object) {
  Runner* self = (Runner*)object;
  while (self->idle) FreeContext(self, TakeContext(self));
  Py_XDECREF(self->code);
  Py_XDECREF(self->names);
  Py_XDECREF(self->dtypes);
  Py_XDECREF(self->error);
  PyTypeObject* type = Py_TYPE(object);
  PyObject_Free(object);
  Py_DECREF(type);
}

static PyObject* NewRunner(PyTypeObject* type, PyObject* arguments, PyObject* Py_UNUSED(named)) {
  Runner given = {.options = {.struct_size = sizeof(HoneOptions)}};
  unsigned long long address = 0;
  if (!PyArg_ParseTuple(arguments, "OKO!O!Oipii", &given.code, &address, &PyTuple_Type,
                        &given.names, &PyTuple_Type, &given.dtypes, &given.error,
                        &given.options.threads, &given.options.no_spin, &given.options.seed,
                        &given.options.gpu)) {
    return NULL;
  }
  Runner* self = (Runner*)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->model = (const HoneModel*)(uintptr_t)address;
  self->options = given.options;
  self->code = Py_NewRef(given.code);
  self->names = Py_NewRef(given.names);
  self->dtypes = Py_NewRef(given.dtypes);
  self->error = Py_NewRef(given.error);
  /* So that a machine that cannot run the library is found out at once. */
  Context* context = TakeContext(self);
  if (context) GiveBack(self, context);
  if (!context) Py_CLEAR(self);
  return (PyObject*)self;
}

static PyMethodDef methods[] = {{"run", (PyCFunction)(void (*)(void))Run, METH_FASTCALL},
                                {"handle", Handle, METH_NOARGS},
                                {NULL}};
static PyType_Slot slots[] = {
    {Py_tp_new, NewRunner}, {Py_tp_dealloc, FreeRunner}, {Py_tp_methods, methods}, {0}};
static PyType_Spec spec = {"hone._call.Runner", sizeof(Runner), 0, Py_TPFLAGS_DEFAULT, slots};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hone._call", .m_size = -1};

PyMODINIT_FUNC PyInit__call(void) {
  PyObject* numpy = PyImport_ImportModule("numpy");
  if (!numpy) return NULL;
  ndarray = PyObject_GetAttrString(numpy, "ndarray");
  empty = ndarray ? PyObject_GetAttrString(numpy, "empty") : NULL;
  Py_DECREF(numpy);
  dtype_name = empty ? PyUnicode_InternFromString("dtype") : NULL;
  PyObject* type = dtype_name ? PyType_FromSpec(&spec) : NULL;
  PyObject* module = type ? PyModule_Create(&definition) : NULL;
  if (module && PyModule_AddObjectRef(module, "Runner", type) != 0) Py_CLEAR(module);
  Py_XDECREF(type);
  return module;
}
