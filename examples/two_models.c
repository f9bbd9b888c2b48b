/* Links two models into one program, and feeds the first one's output to the second. */

#include <stdio.h>

#include "backbone.h"
#include "head.h"

/* The generated headers list these shapes. */
enum { kPixels = 3 * 128 * 128, kFeatures = 128, kClasses = 100 };

typedef struct {
  const HoneModel* model;
  HoneContext* context;
} Stage;

static int succeeded(const Stage* stage, int code) {
  if (code != HONE_OK) fprintf(stderr, "%s\n", stage->model->last_error(stage->context));
  return code == HONE_OK;
}

static int start(Stage* stage, int threads) {
  const HoneOptions options = {.struct_size = sizeof options, .threads = threads};
  return succeeded(stage, stage->model->create(&options, &stage->context));
}

static int run(const Stage* stage, const void* input, void* output) {
  return succeeded(stage, stage->model->run(stage->context, &input, &output));
}

int main(void) {
  static float image[kPixels];
  float features[kFeatures];
  float scores[kClasses];
  for (int i = 0; i < kPixels; ++i) image[i] = 0.5F;

  /* A context is made once and run many times. Zero threads means as many as it was tuned for. */
  Stage backbone = {backbone_model(), NULL};
  Stage head = {head_model(), NULL};
  const int done = start(&backbone, 0) && start(&head, 1) && run(&backbone, image, features) &&
                   run(&head, features, scores);
  backbone.model->destroy(backbone.context);
  head.model->destroy(head.context);
  if (!done) return 1;

  int best = 0;
  for (int i = 1; i < kClasses; ++i) {
    if (scores[i] > scores[best]) best = i;
  }
  printf("class %d, score %.4f\n", best, scores[best]);
  return 0;
}
