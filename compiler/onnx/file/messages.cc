#include "compiler/onnx/file/messages.h"

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "compiler/onnx/limits.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// A case label for a field number. A field of another wire type is skipped, as protobuf does.
constexpr uint32_t Block(uint32_t field) {
  return protozero::tag_and_type(field, Wire::length_delimited);
}
constexpr uint32_t Number(uint32_t field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr uint32_t Float(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr uint32_t Double(uint32_t field) { return protozero::tag_and_type(field, Wire::fixed64); }

[[noreturn]] void RefuseDamaged() {
  Refuse("not an ONNX file, or one that is truncated or damaged\ndownload or export it again");
}

std::string_view View(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

// The encoded elements of a repeated field, packed or not.
std::string_view Elements(Reader& reader) {
  if (reader.wire_type() == Wire::length_delimited) return View(reader);
  const char* start = reader.data().data();
  reader.skip();
  return {start, reader.data().data()};
}

void AppendIntegers(Reader& reader, std::vector<int64_t>& values) {
  for (std::string_view bytes = Elements(reader); !bytes.empty();) {
    values.push_back(static_cast<int64_t>(TakeVarint(bytes)));
  }
}

void AppendFloats(Reader& reader, std::vector<double>& values) {
  const std::string_view bytes = Elements(reader);
  if (bytes.size() % sizeof(float) != 0) RefuseDamaged();
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, bytes.data() + offset, sizeof(float));
    values.push_back(value);
  }
}

// The last block with this field number.
std::optional<std::string> TextField(Reader reader, uint32_t field) {
  std::optional<std::string> text;
  while (reader.next(field, Wire::length_delimited)) text = reader.get_string();
  return text;
}

int64_t NumberField(Reader reader, uint32_t field, int64_t value) {
  while (reader.next(field, Wire::varint)) value = reader.get_int64();
  return value;
}

std::string Domain(const std::string& name) { return name == "ai.onnx" ? "" : name; }

std::string FunctionKey(const std::string& domain, const std::string& name,
                        const std::string& overload) {
  return domain + '\0' + name + '\0' + overload;
}

void ReadOpset(const Reader& reader, int64_t& opset) {
  if (Domain(TextField(reader, 1).value_or("")).empty()) opset = NumberField(reader, 2, 0);
}

void ReadTensorType(Reader reader, ValueInfoProto& info) {
  info.elem_type = static_cast<int>(NumberField(reader, 1, 0));
  while (reader.next(2, Wire::length_delimited)) {
    std::vector<ValueInfoProto::Dimension> dims;
    for (Reader shape = reader.get_message(); shape.next(1, Wire::length_delimited);) {
      const Reader dim = shape.get_message();
      dims.push_back({NumberField(dim, 1, -1), TextField(dim, 2).value_or("")});
    }
    info.shape = std::move(dims);
  }
}

ValueInfoProto ReadValueInfo(Reader reader) {
  static const std::map<uint32_t, std::string> kKinds = {{Block(1), "tensor"},
                                                         {Block(4), "sequence"},
                                                         {Block(5), "map"},
                                                         {Block(8), "sparse tensor"},
                                                         {Block(9), "optional"}};
  ValueInfoProto info{.name = TextField(reader, 1).value_or("")};
  while (reader.next(2, Wire::length_delimited)) {
    for (Reader type = reader.get_message(); type.next();) {
      if (kKinds.contains(type.tag_and_type())) info.kind = kKinds.at(type.tag_and_type());
      if (type.tag_and_type() == Block(1)) {
        ReadTensorType(type.get_message(), info);
      } else {
        type.skip();
      }
    }
  }
  return info;
}

// The numbers below are the fields' in onnx.proto.
class Parser {
 public:
  ModelProto Model(Reader reader) {
    ModelProto model;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
          // clang-format off
        case Number(1): model.ir_version = reader.get_int64(); break;
        case Block(2): model.metadata.producer_name = reader.get_string(); break;
        case Block(4): model.metadata.domain = reader.get_string(); break;
        case Number(5): model.metadata.version = reader.get_int64(); break;
        case Block(6): model.metadata.description = reader.get_string(); break;
        case Block(7): ReadMainGraph(reader.get_message(), model); break;
        case Block(8): ReadOpset(reader.get_message(), model.opset); break;
        case Block(14): CountEntry(); AddEntry(reader.get_message(), model.metadata.custom); break;
        case Block(25): model.functions.insert(Function(reader.get_message())); break;
        default: reader.skip();
          // clang-format on
      }
    }
    model.side_files.assign(side_files_.begin(), side_files_.end());
    return model;
  }

  TensorProto Tensor(Reader reader) {
    TensorProto tensor;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
          // clang-format off
        case Number(1): case Block(1): AppendIntegers(reader, tensor.dims); break;
        case Number(2): tensor.data_type = reader.get_int32(); break;
        case Float(4): case Block(4): AppendRun(reader, sizeof(float), tensor); break;
        case Double(10): case Block(10): AppendRun(reader, sizeof(double), tensor); break;
        case Number(5): case Block(5): case Number(7): case Block(7):
        case Number(11): case Block(11): AppendRun(reader, 0, tensor); break;
        case Block(6): CountEntry(); tensor.strings.push_back(View(reader)); break;
        case Block(8): tensor.name = reader.get_string(); break;
        case Block(9): tensor.raw_data = View(reader); break;
        case Block(13): AddEntry(reader.get_message(), tensor.external_data); break;
        case Number(14): tensor.is_external = reader.get_int32() == 1; break;
        default: reader.skip();
          // clang-format on
      }
    }
    if (tensor.is_external) side_files_.insert(tensor.external_data["location"]);
    return tensor;
  }

 private:
  void ReadMainGraph(const Reader& reader, ModelProto& model) {
    model.graph = Graph(reader);
    model.metadata.graph_name = TextField(reader, 2).value_or("");
    model.metadata.graph_description = TextField(reader, 10).value_or("");
  }

  void CountEntry() {
    if (++entries_ <= kMaxEntries) return;
    Unsupported("the model is over the limit of ", kMaxEntries, " names, attributes and constants");
  }

  static void AppendRun(Reader& reader, int element_bytes, TensorProto& tensor) {
    tensor.runs.push_back({element_bytes, Elements(reader)});
  }

  static void AddEntry(const Reader& entry, std::map<std::string, std::string>& entries) {
    entries[TextField(entry, 1).value_or("")] = TextField(entry, 2).value_or("");
  }

  TensorProto SparseTensor(Reader reader) {
    TensorProto values;
    TensorProto indices;
    std::vector<int64_t> dims;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
          // clang-format off
        case Block(1): values = Tensor(reader.get_message()); break;
        case Block(2): indices = Tensor(reader.get_message()); break;
        case Number(3): case Block(3): AppendIntegers(reader, dims); break;
        default: reader.skip();
          // clang-format on
      }
    }
    values.sparse_indices = std::make_shared<TensorProto>(std::move(indices));
    values.dense_dims = std::move(dims);
    return values;
  }

  template <typename Message>
  static std::shared_ptr<Message> Share(Message message) {
    return std::make_shared<Message>(std::move(message));
  }

  AttributeProto Attribute(Reader reader) {
    AttributeProto attribute;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
          // clang-format off
        case Block(1): attribute.name = reader.get_string(); break;
        case Float(2): case Float(7): case Block(7): AppendFloats(reader, attribute.floats); break;
        case Number(3): case Number(8): case Block(8): AppendIntegers(reader, attribute.ints); break;
        case Block(4): case Block(9): attribute.strings.push_back(reader.get_string()); break;
        case Block(5): attribute.tensor = Share(Tensor(reader.get_message())); break;
        case Block(6): attribute.graph = Share(Graph(reader.get_message())); break;
        case Number(20): attribute.type = reader.get_int32(); break;
        case Block(21): attribute.ref_attr_name = reader.get_string(); break;
        case Block(22): attribute.tensor = Share(SparseTensor(reader.get_message())); break;
        default: reader.skip();
          // clang-format on
      }
    }
    // Writers that use proto3 leave out a value that is zero.
    if (attribute.type == AttributeProto::kFloat) attribute.floats.resize(1);
    if (attribute.type == AttributeProto::kInt) attribute.ints.resize(1);
    if (attribute.type == AttributeProto::kString) attribute.strings.resize(1);
    return attribute;
  }

  NodeProto Node(Reader reader) {
    if (++nodes_ > kMaxNodes) Unsupported("the model is over the limit of ", kMaxNodes, " nodes");
    NodeProto node;
    while (reader.next()) {
      CountEntry();
      switch (reader.tag_and_type()) {
          // clang-format off
        case Block(1): node.inputs.push_back(reader.get_string()); break;
        case Block(2): node.outputs.push_back(reader.get_string()); break;
        case Block(3): node.name = reader.get_string(); break;
        case Block(4): node.op_type = reader.get_string(); break;
        case Block(5): node.attributes.push_back(Attribute(reader.get_message())); break;
        case Block(7): node.domain = Domain(reader.get_string()); break;
        case Block(8): node.overload = reader.get_string(); break;
        default: reader.skip();
          // clang-format on
      }
    }
    return node;
  }

  GraphProto Graph(Reader reader) {
    if (depth_++ > kMaxNesting) {
      Unsupported("graphs are nested beyond the limit of ", kMaxNesting, " levels");
    }
    GraphProto graph;
    while (reader.next()) {
      CountEntry();
      switch (reader.tag_and_type()) {
          // clang-format off
        case Block(1): graph.nodes.push_back(Node(reader.get_message())); break;
        case Block(5): graph.initializers.push_back(Tensor(reader.get_message())); break;
        case Block(11): graph.inputs.push_back(ReadValueInfo(reader.get_message())); break;
        case Block(12): graph.outputs.push_back(ReadValueInfo(reader.get_message())); break;
        case Block(15): graph.initializers.push_back(SparseTensor(reader.get_message())); break;
        default: reader.skip();
          // clang-format on
      }
    }
    --depth_;
    return graph;
  }

  std::pair<std::string, FunctionProto> Function(Reader reader) {
    std::string key =
        FunctionKey(Domain(TextField(reader, 10).value_or("")), TextField(reader, 1).value_or(""),
                    TextField(reader, 13).value_or(""));
    FunctionProto function;
    while (reader.next()) {
      CountEntry();
      switch (reader.tag_and_type()) {
          // clang-format off
        case Block(4): function.body.inputs.push_back({reader.get_string()}); break;
        case Block(5): function.body.outputs.push_back({reader.get_string()}); break;
        case Block(7): function.body.nodes.push_back(Node(reader.get_message())); break;
        case Block(9): ReadOpset(reader.get_message(), function.opset); break;
        case Block(11): function.defaults.push_back(Attribute(reader.get_message())); break;
        default: reader.skip();
          // clang-format on
      }
    }
    return {std::move(key), std::move(function)};
  }

  int64_t nodes_ = 0;
  int64_t entries_ = 0;
  int depth_ = 0;
  std::set<std::string> side_files_;
};

template <typename Parse>
auto Decoded(const Parse& parse) {
  try {
    return parse();
  } catch (const protozero::exception&) {
    RefuseDamaged();
  }
}

}  // namespace

const FunctionProto* ModelProto::FunctionOf(const NodeProto& node) const {
  if (functions.empty()) return nullptr;
  const auto found = functions.find(FunctionKey(node.domain, node.op_type, node.overload));
  return found == functions.end() ? nullptr : &found->second;
}

ModelProto ParseModel(std::string_view bytes) {
  return Decoded([&] { return Parser().Model({bytes.data(), bytes.size()}); });
}

TensorProto ParseTensor(std::string_view bytes) {
  return Decoded([&] { return Parser().Tensor({bytes.data(), bytes.size()}); });
}

uint64_t TakeVarint(std::string_view& bytes) {
  const char* next = bytes.data();
  const uint64_t value =
      Decoded([&] { return protozero::decode_varint(&next, bytes.data() + bytes.size()); });
  bytes.remove_prefix(next - bytes.data());
  return value;
}

}  // namespace hone::onnx
