#pragma once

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
};

// Gives every input of the model its shape, and adds those with ranges to `sizes`. Refuses sizes
// that stay unbound, and options that name nothing or contradict the model.
std::vector<BoundInput> BindInputs(const GraphProto& graph, const ImportOptions& options,
                                   Sizes& sizes);

// One name for each axis: that of its run-time size, or else the file's, or else "".
std::vector<std::string> DimNames(const ValueInfoProto& value, const Shape& shape,
                                  const Sizes& sizes);
// Each size as a number, a name or "?".
std::vector<std::string> DeclaredSizes(const ValueInfoProto& value);

}  // namespace hone::onnx
