#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/class_labels.h"
#include "compiler/onnx/arrays.h"
#include "compiler/onnx/file/messages.h"

namespace hone::onnx {

// A sequence whose length only a run knows, as one tensor that has the items along an axis.
struct PackedSequence {
  Array data;
  int axis = 0;
  Index length;
  // Of an item along the axis, though the last may be shorter; or else, where each item ends.
  std::optional<Index> step;
  Array ends;
  bool drops_axis = false;  // with a step of 1
};

// What a name in an ONNX graph stands for: a tensor, a sequence of them, or nothing.
struct Value {
  Value() = default;
  Value(Array array) : array(std::move(array)) {}  // NOLINT(google-explicit-constructor)
  static Value Sequence(std::vector<Array> items);
  static Value Packed(PackedSequence sequence);

  bool is_nothing() const { return !array && sequence == nullptr && packed == nullptr; }

  std::optional<Array> array;
  std::shared_ptr<const ClassLabels> labels;  // if the array stands for strings or dictionaries
  std::shared_ptr<const std::vector<Array>> sequence;
  // In a loop that a library runs, `sequence` has only the items that this round appends.
  bool is_tail = false;
  std::shared_ptr<const PackedSequence> packed;
};

using Values = std::vector<Value>;
using Attributes = std::map<std::string_view, const AttributeProto*>;

// The element types that an operator takes.
enum class Types : uint8_t { kAny, kNumbers, kFloats, kIntegers, kBools };

void RequireType(const Array& x, Types types, std::string_view name);

// A node as its operator sees it. Every accessor refuses what is missing or of the wrong type.
class Node {
 public:
  // What an operator can ask of the graph around its node.
  class Context {
   public:
    virtual ~Context() = default;
    virtual Builder& builder() = 0;
    virtual int64_t opset() const = 0;
    virtual bool is_main_graph() const = 0;
    virtual Array Decode(const TensorProto& tensor) = 0;
    // Adds the stages of a nested graph, which sees the names around the node.
    virtual Values Inline(const GraphProto& graph, const Values& inputs) = 0;
  };

  Node(const NodeProto& proto, Attributes attributes, Values inputs, Context& context)
      : proto_(proto),
        attributes_(std::move(attributes)),
        inputs_(std::move(inputs)),
        context_(context) {}

  // The same node with other inputs, for lowering as another operator.
  Node With(Values inputs) const { return {proto_, attributes_, std::move(inputs), context_}; }

  Context& context() const { return context_; }
  Builder& builder() const { return context_.builder(); }
  Sizes& sizes() const { return builder().sizes(); }
  int64_t opset() const { return context_.opset(); }
  const std::string& op_type() const { return proto_.op_type; }
  int output_count() const { return static_cast<int>(proto_.outputs.size()); }
  std::string output_name() const { return proto_.outputs.empty() ? "" : proto_.outputs[0]; }
  bool Wants(int output) const;
  // Builder::UpdateState for one of its outputs.
  std::optional<Array> InPlace(int output, const Array& fresh, int axis, const Index& length,
                               const std::optional<Array>& places = {},
                               bool clears_rest = false) const;
  // The concatenation that an output is, in place if that is a state.
  Array Extended(int output, const Array& past, const Array& fresh, int axis) const;

  const Values& inputs() const { return inputs_; }
  bool Has(int input) const;
  Array Input(int input, Types types = Types::kAny) const;
  // An input of the same type as `other`.
  Array InputLike(int input, const Array& other) const;
  // The element of an input that has just one.
  Expr ScalarInput(int input, Types types) const;
  // All inputs, of which there is at least one.
  std::vector<Array> Inputs(Types types) const;
  const std::vector<Array>& SequenceInput(int input) const;

  // A list that older opsets give as an attribute and newer ones as an input.
  bool HasList(std::string_view attribute, int input) const { return Has(input) || Has(attribute); }
  Indices RequiredSizes(std::string_view attribute, int input, const Expected& expected = {}) const;
  // A list of axes for this rank, which may count from the end. If data give them, the node is
  // lowered once for each choice.
  std::optional<std::vector<int64_t>> AxesFrom(std::string_view attribute, int input,
                                               int rank) const;

  // Inputs as formulas of the sizes. Values that only a run has become sizes.
  Indices KnownSizes(int input, const Expected& expected = {}) const;
  Index KnownSize(int input) const;  // which data may not make negative
  Shape KnownShape(int input) const;

  // Attributes. One without a fallback is required.
  bool Has(std::string_view attribute) const { return attributes_.contains(attribute); }
  int64_t Int(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool Flag(std::string_view name, bool fallback = false) const;
  double Float(std::string_view name, std::optional<double> fallback = {}) const;
  std::string String(std::string_view name) const;
  // One of `choices`, the first of which is the default.
  std::string_view Choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  // Empty if it is missing.
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<double> Floats(std::string_view name) const;
  std::vector<std::string> Strings(std::string_view name) const;
  // `count` sizes from `least` to kMaxStep, such as strides. If it is missing, all are `least`.
  std::vector<int64_t> Steps(std::string_view name, size_t count, int64_t least) const;
  // A size from 1 to kMaxStep.
  int64_t Count(std::string_view name, std::optional<int64_t> fallback = {}) const;
  Array TensorAttribute(std::string_view name) const;
  const GraphProto& GraphAttribute(std::string_view name) const;

 private:
  const AttributeProto& Attribute(std::string_view name) const;
  template <typename T>
  std::vector<T> List(std::string_view name, std::vector<T> AttributeProto::* field,
                      const char* kind) const;

  const NodeProto& proto_;
  Attributes attributes_;
  Values inputs_;
  Context& context_;
};

}  // namespace hone::onnx
