/* Runs net_model() on the floats of standard input, and writes its output. It is linked with a
   second model too, whose symbols must not get in the way. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/hone_model.h"

const HoneModel* net_model(void);
const HoneModel* other_model(void);

static size_t Elements(const HoneTensor* tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

int main(void) {
  const HoneModel* model = net_model();
  if (model == other_model()) return EXIT_FAILURE;
  const HoneOptions options = {.struct_size = sizeof options, .threads = 2};
  HoneContext* context = NULL;
  int code = model->create(&options, &context);
  float* input = calloc(Elements(model->inputs), sizeof(float));
  float* output = calloc(Elements(model->outputs), sizeof(float));
  if (code == HONE_OK && fread(input, sizeof(float), Elements(model->inputs), stdin) > 0) {
    code = model->run(context, (const void*[]){input}, (void*[]){output});
    fwrite(output, sizeof(float), Elements(model->outputs), stdout);
  }
  fputs(model->last_error(context), stderr);
  model->destroy(context);
  free(input);
  free(output);
  return code;
}
