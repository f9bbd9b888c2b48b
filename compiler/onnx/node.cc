#include "compiler/onnx/node.h"

#include "compiler/onnx/limits.h"

namespace hone::onnx {
namespace {

// For tuning, when data give it.
constexpr int64_t kLikelyExtent = 16;

template <typename T>
T Single(const std::vector<T>& values, std::string_view name) {
  Require(!values.empty(), "the attribute ", name, " is missing");
  Require(values.size() == 1, "the attribute ", name, " must be one value, not a list");
  return values[0];
}

int64_t InStepRange(int64_t value, int64_t least, std::string_view name) {
  Require(value >= least && value <= kMaxStep, "the attribute ", name, " has the value ", value,
          ", outside ", least, " to ", kMaxStep);
  return value;
}

}  // namespace

Value Value::Sequence(std::vector<Array> items) {
  Value value;
  value.sequence = std::make_shared<const std::vector<Array>>(std::move(items));
  return value;
}

Value Value::Packed(PackedSequence sequence) {
  Value value;
  value.packed = std::make_shared<const PackedSequence>(std::move(sequence));
  return value;
}

void RequireType(const Array& x, Types types, std::string_view name) {
  const std::pair<bool, const char*> rules[] = {{true, ""},
                                                {x.type != DType::kBool, "a number"},
                                                {IsFloat(x.type), "a float"},
                                                {IsInteger(x.type), "an integer"},
                                                {x.type == DType::kBool, "bool"}};
  const auto& [is_met, kind] = rules[static_cast<int>(types)];
  Require(is_met, Quoted{name}, " is ", x.type, ", but must be ", kind);
}

bool Node::Wants(int output) const {
  return output < output_count() && !proto_.outputs[output].empty();
}

std::optional<Array> Node::InPlace(int output, const Array& fresh, int axis, const Index& length,
                                   const std::optional<Array>& places, bool clears_rest) const {
  if (!Wants(output) || !context_.is_main_graph()) return std::nullopt;
  return builder().UpdateState(proto_.outputs[output], fresh, axis, length, places, clears_rest);
}

Array Node::Extended(int output, const Array& past, const Array& fresh, int axis) const {
  const Array joined = Concat({past, fresh}, axis);
  return InPlace(output, fresh, axis, joined.shape[axis]).value_or(joined);
}

bool Node::Has(int input) const { return input < inputs_.size() && !inputs_[input].is_nothing(); }

Array Node::Input(int input, Types types) const {
  Require(Has(input), "input ", input, " is missing");
  const std::optional<Array>& array = inputs_[input].array;
  if (!array) Refuse(Quoted{proto_.inputs[input]}, " is a sequence, but must be a tensor");
  RequireType(*array, types, proto_.inputs[input]);
  return *array;
}

Array Node::InputLike(int input, const Array& other) const {
  Array array = Input(input);
  Require(array.type == other.type, Quoted{proto_.inputs[input]}, " is ", array.type,
          ", but must be ", other.type, " like the other inputs");
  return array;
}

Expr Node::ScalarInput(int input, Types types) const {
  const Array array = Input(input, types);
  sizes().Agree(ElementCount(array.shape), 1, Quoted{proto_.inputs[input]}, " has the shape ",
                array.shape, ", but must be one value");
  return array(Indices(array.rank()));
}

std::vector<Array> Node::Inputs(Types types) const {
  std::vector<Array> arrays = {Input(0, types)};
  for (int input = 1; input < inputs_.size(); ++input)
    arrays.push_back(InputLike(input, arrays[0]));
  return arrays;
}

const std::vector<Array>& Node::SequenceInput(int input) const {
  if (Has(input) && (inputs_[input].packed != nullptr || inputs_[input].is_tail)) {
    Unsupported("it cannot take a sequence whose length only a run knows");
  }
  Require(Has(input) && inputs_[input].sequence != nullptr, "input ", input, " must be a sequence");
  return *inputs_[input].sequence;
}

Indices Node::RequiredSizes(std::string_view attribute, int input, const Expected& expected) const {
  Require(HasList(attribute, input), "it is not given its ", attribute);
  if (Has(input)) return KnownSizes(input, expected);
  const std::vector<int64_t> values = Ints(attribute);
  return {values.begin(), values.end()};
}

std::optional<std::vector<int64_t>> Node::AxesFrom(std::string_view attribute, int input,
                                                   int rank) const {
  if (!HasList(attribute, input)) return std::nullopt;
  const auto decide = [&](const Index& given) -> int64_t {
    if (given.is_constant()) return given.value();
    for (int axis = 0; axis < rank; ++axis) {
      const Index is_it = sizes().IsZero(given - axis) + sizes().IsZero(given + rank - axis);
      if (builder().flow().Decide(is_it)) return axis;
    }
    Refuse("an axis is out of range for rank ", rank);
  };
  std::vector<int64_t> axes;
  for (const Index& given : RequiredSizes(attribute, input)) {
    const int64_t axis = decide(given);
    // Or else the data could choose the rank of the result.
    Require(given.is_constant() || std::ranges::count(axes, axis) == 0, "an axis is named twice");
    axes.push_back(axis);
  }
  return axes;
}

Indices Node::KnownSizes(int input, const Expected& expected) const {
  return builder().ElementIndices(Input(input, Types::kIntegers), expected);
}

Index Node::KnownSize(int input) const {
  ScalarInput(input, Types::kAny);
  return builder().ElementIndices(Input(input), ExpectedExtent(kLikelyExtent)).front();
}

Shape Node::KnownShape(int input) const {
  return CheckedShape(sizes(), KnownSizes(input, ExpectedExtent(kLikelyExtent)));
}

const AttributeProto& Node::Attribute(std::string_view name) const {
  Require(Has(name), "the attribute ", name, " is missing");
  return *attributes_.at(name);
}

template <typename T>
std::vector<T> Node::List(std::string_view name, std::vector<T> AttributeProto::* field,
                          const char* kind) const {
  if (!Has(name)) return {};
  const AttributeProto& attribute = Attribute(name);
  const size_t values = attribute.ints.size() + attribute.floats.size() + attribute.strings.size();
  Require(!(attribute.*field).empty() || (values == 0 && !attribute.tensor && !attribute.graph),
          "the attribute ", name, " must hold ", kind);
  return attribute.*field;
}

std::vector<int64_t> Node::Ints(std::string_view name) const {
  return List(name, &AttributeProto::ints, "integers");
}

std::vector<double> Node::Floats(std::string_view name) const {
  return List(name, &AttributeProto::floats, "floats");
}

std::vector<std::string> Node::Strings(std::string_view name) const {
  return List(name, &AttributeProto::strings, "text");
}

int64_t Node::Int(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !Has(name) ? *fallback : Single(Ints(name), name);
}

bool Node::Flag(std::string_view name, bool fallback) const {
  return Int(name, fallback ? 1 : 0) != 0;
}

double Node::Float(std::string_view name, std::optional<double> fallback) const {
  // Attributes are float32, and so are ONNX's defaults.
  return fallback && !Has(name) ? static_cast<float>(*fallback) : Single(Floats(name), name);
}

std::string Node::String(std::string_view name) const { return Single(Strings(name), name); }

std::string_view Node::Choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) const {
  const std::string value = Has(name) ? String(name) : "";
  if (value.empty()) return *choices.begin();
  std::string known;
  for (const std::string_view choice : choices) {
    if (value == choice) return choice;
    known += Join({known.empty() ? "" : ", ", choice});
  }
  Refuse("the attribute ", name, " is ", Quoted{value}, ", but must be one of ", known);
}

std::vector<int64_t> Node::Steps(std::string_view name, size_t count, int64_t least) const {
  std::vector<int64_t> values = Ints(name);
  if (values.empty()) values.assign(count, least);
  Require(values.size() == count, "the attribute ", name, " is ", values, ", but must have ", count,
          " values");
  for (const int64_t value : values) InStepRange(value, least, name);
  return values;
}

int64_t Node::Count(std::string_view name, std::optional<int64_t> fallback) const {
  return InStepRange(Int(name, fallback), 1, name);
}

Array Node::TensorAttribute(std::string_view name) const {
  Require(Attribute(name).tensor != nullptr, "the attribute ", name, " must be a tensor");
  return context_.Decode(*Attribute(name).tensor);
}

const GraphProto& Node::GraphAttribute(std::string_view name) const {
  Require(Attribute(name).graph != nullptr, "the attribute ", name, " must be a graph");
  return *Attribute(name).graph;
}

}  // namespace hone::onnx
