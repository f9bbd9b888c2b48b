// Prints the best class for a grey image.

#include <algorithm>
#include <cstdio>
#include <functional>
#include <memory>
#include <numeric>
#include <vector>

#include "net.h"

namespace {

size_t Elements(const HoneTensor& tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.rank, size_t{1}, std::multiplies<>());
}

}  // namespace

int main() {
  const HoneModel& model = *net_model();
  HoneContext* created = nullptr;
  int code = model.create(nullptr, &created);
  const std::unique_ptr<HoneContext, decltype(model.destroy)> context(created, model.destroy);

  const std::vector<float> image(Elements(model.inputs[0]), 0.5F);
  std::vector<float> scores(Elements(model.outputs[0]));
  const void* inputs[] = {image.data()};
  void* outputs[] = {scores.data()};
  if (code == HONE_OK) code = model.run(context.get(), inputs, outputs);
  if (code != HONE_OK) {
    std::fprintf(stderr, "classify: %s\n", model.last_error(context.get()));
    return 1;
  }
  const auto best = std::max_element(scores.begin(), scores.end());
  std::printf("class %td, score %.4f\n", best - scores.begin(), *best);
}
