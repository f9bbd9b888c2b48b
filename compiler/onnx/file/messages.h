#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/onnx/file/metadata.h"

// The parts of onnx.proto that Hone uses. Generated classes would copy every weight; these point
// into the file, which must outlive them.
namespace hone::onnx {

struct TensorProto {
  // A piece of one of the repeated *_data fields, still encoded.
  struct Run {
    int element_bytes;  // 0 for varints
    std::string_view bytes;
  };

  std::string name;
  int data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  std::vector<Run> runs;
  std::vector<std::string_view> strings;
  bool is_external = false;
  std::map<std::string, std::string> external_data;
  // Of a sparse tensor, whose other fields describe its values.
  std::shared_ptr<TensorProto> sparse_indices;
  std::vector<int64_t> dense_dims;
};

struct GraphProto;

struct AttributeProto {
  enum Type : uint8_t { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };

  std::string name;
  std::string ref_attr_name;  // in a function: the caller's attribute that this one stands for
  int type = 0;               // old files leave it out
  // A single value is a list of one.
  std::vector<double> floats;
  std::vector<int64_t> ints;
  std::vector<std::string> strings;
  std::shared_ptr<TensorProto> tensor;
  std::shared_ptr<GraphProto> graph;
};

struct NodeProto {
  std::string name;
  std::string op_type;
  std::string domain;  // empty for ONNX's own
  std::string overload;
  std::vector<std::string> inputs;  // an omitted one is empty
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  struct Dimension {
    int64_t value = -1;
    std::string name;
  };

  std::string name;
  std::string kind;  // "tensor", "sequence" and so on; empty if the file does not say
  int elem_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct FunctionProto {
  GraphProto body;
  std::vector<AttributeProto> defaults;
  int64_t opset = 0;  // of ONNX's own domain; 0 if it names none
};

struct ModelProto {
  Metadata metadata;
  int64_t ir_version = 0;
  int64_t opset = 0;
  std::optional<GraphProto> graph;
  std::map<std::string, FunctionProto> functions;
  std::vector<std::string> side_files;  // as the tensors name them: sorted, each once, unchecked

  // The function that the node calls, or null.
  const FunctionProto* FunctionOf(const NodeProto& node) const;
};

// Both refuse bytes that are not such a message.
ModelProto ParseModel(std::string_view bytes);
TensorProto ParseTensor(std::string_view bytes);

// Takes one value from the front of a run of varints.
uint64_t TakeVarint(std::string_view& bytes);

}  // namespace hone::onnx
