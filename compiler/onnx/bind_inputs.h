#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/import.h"
#include "compiler/onnx/messages.h"

namespace hone::onnx {

struct BoundInput {
  const ValueInfoProto* declared;
  DType type;
  Shape shape;
};

// Gives every input of the model its shape. Refuses sizes that stay unbound, and options that name
// nothing or contradict the model.
std::vector<BoundInput> BindInputs(const GraphProto& graph, const ImportOptions& options);

// One name for each of `rank` axes; "" where the file gives none.
std::vector<std::string> DimNames(const ValueInfoProto& value, size_t rank);
// Each size as a number, a name or "?".
std::vector<std::string> DeclaredSizes(const ValueInfoProto& value);

}  // namespace hone::onnx
