#include <algorithm>

#include "compiler/onnx/ops/operators.h"
#include "compiler/onnx/tensor_data.h"

namespace hone::onnx {
namespace {

Array TensorOf(const Value& value) {
  if (!value.array) Refuse("its body gives a sequence or nothing where a tensor is needed");
  return *value.array;
}

bool IsTrue(const Array& condition) {
  Require(condition.type == DType::kBool && ElementCount(Fixed(condition.shape)) == 1,
          "the condition must be one bool, but is ", condition.type, " ", condition.shape);
  return condition.builder->Elements(condition).front().AsInteger() != 0;
}

Values If(const Node& node) {
  return node.context().Inline(
      node.GraphAttribute(IsTrue(node.Input(0)) ? "then_branch" : "else_branch"), {});
}

// Unrolls a body whose first outputs are carried into the next round, and whose others are kept.
class Rounds {
 public:
  Rounds(const Node& node, Values carried)
      : node_(node), body_(node.GraphAttribute("body")), carried_(std::move(carried)) {
    Require(body_.outputs.size() >= carried_.size(), "its body has too few outputs");
    kept_.resize(body_.outputs.size() - carried_.size());
  }

  void Run(const Values& before, const Values& after) {
    Values inputs = before;
    inputs.insert(inputs.end(), carried_.begin(), carried_.end());
    inputs.insert(inputs.end(), after.begin(), after.end());
    const Values outputs = node_.context().Inline(body_, inputs);
    std::copy_n(outputs.begin(), carried_.size(), carried_.begin());
    node_.builder().Spend(std::ssize(outputs));
    for (size_t k = 0; k < kept_.size(); ++k)
      kept_[k].push_back(TensorOf(outputs[carried_.size() + k]));
  }

  const Values& carried() const { return carried_; }
  const std::vector<std::vector<Array>>& kept() const { return kept_; }

  // The rounds' results, along a new first axis.
  Array Stacked(size_t k) const {
    if (!kept_[k].empty()) return Stack(kept_[k], 0);
    // With no round, only the declaration tells the type.
    const ValueInfoProto& declared = body_.outputs[carried_.size() + k];
    std::vector<int64_t> shape = {0};
    for (size_t axis = 0; declared.shape && axis < declared.shape->size(); ++axis) {
      shape.push_back(std::max<int64_t>((*declared.shape)[axis].value, 0));
    }
    return Filled(node_.builder(), ToShape(shape), Constant(SupportedType(declared.elem_type), 0));
  }

 private:
  const Node& node_;
  const GraphProto& body_;
  Values carried_;
  std::vector<std::vector<Array>> kept_;
};

Values Loop(const Node& node) {
  Builder& builder = node.builder();
  Require(node.Has(0) || node.Has(1), "it has neither a trip count nor a condition");
  const int64_t trips = node.Has(0) ? node.KnownScalar(0).AsInteger() : INT64_MAX;
  Values carried(node.inputs().begin() + 1, node.inputs().end());
  if (carried.empty()) carried.emplace_back();
  if (!node.Has(1)) carried[0] = Filled(builder, {}, Constant(DType::kBool, 1));
  // The counter and the condition are scalars, unless the body declares an axis for them.
  const auto declared = [&](size_t input) {
    const std::vector<ValueInfoProto>& inputs = node.GraphAttribute("body").inputs;
    Require(input < inputs.size(), "its body must take a counter and a condition");
    return inputs[input].shape.has_value() && !inputs[input].shape->empty() ? Shape{1} : Shape{};
  };
  carried[0] = Reshape(TensorOf(carried[0]), declared(1));
  Rounds rounds(node, carried);
  // As in ONNX Runtime, the body's condition counts even if the node is not given a first one.
  for (int64_t trip = 0; trip < trips && IsTrue(TensorOf(rounds.carried()[0])); ++trip) {
    rounds.Run({builder.Integers(declared(0), {trip})}, {});
  }
  Values outputs(rounds.carried().begin() + 1, rounds.carried().end());
  for (size_t k = 0; k < rounds.kept().size(); ++k) outputs.emplace_back(rounds.Stacked(k));
  return outputs;
}

int64_t EntryOf(const Node& node, const char* attribute, size_t k) {
  const std::vector<int64_t> entries = node.Ints(attribute);
  return k < entries.size() ? entries[k] : 0;
}

Array Directed(const Array& x, bool is_reversed) {
  if (!is_reversed) return x;
  return View(x, x.shape, [&](const Indices& i) { return With(i, 0, x.shape[0] - 1 - i[0]); });
}

Values Scan(const Node& node) {
  if (node.opset() < 9) Unsupported("the batched Scan of opset 8 is not supported");
  const int count = static_cast<int>(node.Count("num_scan_inputs"));
  const int states = static_cast<int>(node.inputs().size()) - count;
  Require(states >= 0, "it has fewer inputs than num_scan_inputs");
  std::vector<Array> scanned;
  for (int k = 0; k < count; ++k) {
    const Array x = node.Input(states + k);
    scanned.push_back(
        Directed(MoveAxis(x, AxisIn(EntryOf(node, "scan_input_axes", k), x.rank()), 0),
                 EntryOf(node, "scan_input_directions", k) != 0));
    Require(Fixed(scanned[k].shape[0]) == scanned[0].shape[0],
            "the scanned inputs differ in length");
  }
  Rounds rounds(node, {node.inputs().begin(), node.inputs().begin() + states});
  for (int64_t step = 0; step < Fixed(scanned[0].shape[0]); ++step) {
    Values slices;
    for (const Array& x : scanned) slices.emplace_back(Pick(x, 0, step));
    rounds.Run({}, slices);
  }
  Values outputs = rounds.carried();
  for (size_t k = 0; k < rounds.kept().size(); ++k) {
    const Array y = Directed(rounds.Stacked(k), EntryOf(node, "scan_output_directions", k) != 0);
    outputs.emplace_back(MoveAxis(y, 0, AxisIn(EntryOf(node, "scan_output_axes", k), y.rank())));
  }
  return outputs;
}

Values SequenceMap(const Node& node) {
  const size_t length = node.SequenceInput(0).size();
  Rounds rounds(node, {});
  for (size_t k = 0; k < length; ++k) {
    Values items = node.inputs();
    for (Value& item : items) {
      if (item.sequence == nullptr) continue;
      Require(item.sequence->size() == length, "its sequences differ in length");
      item = Value((*item.sequence)[k]);
    }
    rounds.Run({}, items);
  }
  Values outputs;
  for (const std::vector<Array>& items : rounds.kept()) outputs.push_back(Value::Sequence(items));
  return outputs;
}

// An optional is just the value that it holds, or nothing.
Values Optional(const Node& node) { return {node.Has(0) ? node.inputs()[0] : Value()}; }

Values Identity(const Node& node) {
  Require(!node.inputs().empty(), "input 0 is missing");
  return node.inputs();
}

Values OptionalGetElement(const Node& node) {
  Require(node.Has(0), "the optional is empty");
  return node.inputs();
}

Array OptionalHasElement(const Node& node) {
  return Filled(node.builder(), {}, Constant(DType::kBool, node.Has(0) ? 1 : 0));
}

}  // namespace

Operators ControlOperators() {
  constexpr Operator::Trait kKeeps = Operator::kKeepsTypes;
  return {
      {"Identity", 1, "", Identity, kKeeps},
      {"If", 1, "else_branch then_branch", If, kKeeps},
      {"Loop", kMany, "body", Loop, kKeeps},
      {"Optional", 1, "type", Optional, kKeeps},
      {"OptionalGetElement", 1, "", OptionalGetElement, kKeeps},
      {"OptionalHasElement", 1, "", OptionalHasElement, kKeeps},
      {"Scan", kMany,
       "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
       "scan_output_directions",
       Scan, kKeeps},
      {"SequenceMap", kMany, "body", SequenceMap, kKeeps},
  };
}

}  // namespace hone::onnx
