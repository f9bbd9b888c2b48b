#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/library/library.h"
#include "compiler/onnx/file/tensor_file.h"

namespace hone {

// A real request.
struct SampleRequest {
  std::string label;                         // for messages
  std::map<std::string, TensorData> arrays;  // by the name of an input
};

// A variant of an optimised graph, built for this machine to be run on samples.
class Probe {
 public:
  static absl::StatusOr<Probe> Build(Graph graph);

  // `extra` is for an input after those of the model.
  absl::StatusOr<std::vector<TensorData>> Run(const SampleRequest& sample,
                                              const std::optional<TensorData>& extra = {});

 private:
  explicit Probe(Library library) : library_(std::move(library)) {}

  // To the sample's, or else to an empty one.
  absl::Status SetState(const SampleRequest& sample);

  Library library_;
};

// The largest relative L2 error of any of the expected outputs, as `hone verify` measures it.
double ErrorOf(std::span<const TensorData> actual, std::span<const TensorData> expected);

}  // namespace hone
