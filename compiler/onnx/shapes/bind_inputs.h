#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/file/messages.h"
#include "compiler/onnx/import.h"
#include "compiler/onnx/shapes/sizes.h"

namespace hone::onnx {

struct BoundInput {
  const ValueInfoProto* declared;
  DType type;
  Shape shape;
  std::optional<TensorData> constant;  // if the options make it one
};

// Gives every input of the model its shape, and adds the sizes that each run chooses to `sizes`.
// Refuses options that name nothing or contradict the model.
std::vector<BoundInput> BindInputs(const GraphProto& graph, const ImportOptions& options,
                                   InputSizes& sizes);

// By sample, the values of the graph's sizes. Refuses a sample that does not fit the inputs.
std::vector<std::vector<int64_t>> SizesOfSamples(const Graph& graph, const ImportOptions& options);

// One name for each axis: that of its run-time size, or else the file's, or else "".
std::vector<std::string> DimNames(const ValueInfoProto& value, const Shape& shape,
                                  const Sizes& sizes);
// Each size as a number, a name or "?".
std::vector<std::string> DeclaredSizes(const ValueInfoProto& value);

}  // namespace hone::onnx
