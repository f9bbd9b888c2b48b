#include <algorithm>

#include "compiler/onnx/file/tensor_data.h"
#include "compiler/onnx/flow/loop.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

Array TensorOf(const Value& value) {
  if (!value.array) Refuse("its body gives a sequence or nothing where a tensor is needed");
  return *value.array;
}

// 1 or 0.
Index TruthOf(const Array& condition) {
  Require(condition.type == DType::kBool, "the condition must be one bool, but is ", condition.type,
          " ", condition.shape);
  condition.sizes().Agree(ElementCount(condition.shape), 1,
                          "the condition must be one bool, but has the shape ", condition.shape);
  const Expr value = Load(condition.id, condition.type, Indices(condition.rank()));
  return condition.builder->SizeOf(value, "a condition", {{0, 1}});
}

Values If(const Node& node) {
  const bool is_true = node.builder().flow().Decide(TruthOf(node.Input(0)));
  return node.context().Inline(node.GraphAttribute(is_true ? "then_branch" : "else_branch"), {});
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

// A sequence that a loop appends one item to in each round.
class GrowingSequence {
 public:
  // `counter` tells which sizes are of the loop.
  GrowingSequence(const Value& result, const Index& counter, Round& round)
      : first_(round.appended.size()) {
    if (!result.is_tail || result.sequence->size() != 1) {
      Unsupported("a loop that a run counts can only append one item to a sequence in each round");
    }
    const Array& item = result.sequence->front();
    for (int axis = 0; axis < item.rank(); ++axis) {
      if (item.sizes().BlockOf(item.shape[axis]) < item.sizes().BlockOf(counter)) continue;
      if (axis_) Unsupported("the items of a sequence differ on more than one axis");
      axis_ = axis;
    }
    round.appended.push_back(axis_ ? MoveAxis(item, *axis_, 0) : Stack({item}, 0));
    if (axis_) round.appended.push_back(LengthOf(item));
  }

  Value After(const std::vector<Array>& initial, const LoopResult& loop) const {
    std::vector<Array> parts;
    std::vector<Array> lengths;
    for (const Array& item : initial) {
      parts.push_back(axis_ ? item : Stack({item}, 0));
      if (axis_) lengths.push_back(LengthOf(item));
    }
    parts.push_back(MoveAxis(loop.appended[first_], 0, axis_.value_or(0)));
    PackedSequence packed{Concat(parts, axis_.value_or(0)), axis_.value_or(0),
                          loop.rounds + std::ssize(initial)};
    if (axis_) {
      lengths.push_back(loop.appended[first_ + 1]);
      const Array all = Concat(lengths, 0);
      packed.ends = all.builder->Scan(all.shape, Reducer::kSum, all);
    } else {
      packed.step = 1;
      packed.drops_axis = true;
    }
    return Value::Packed(std::move(packed));
  }

 private:
  Array LengthOf(const Array& item) const {
    return item.builder->Formulas({1}, {item.shape[AxisIn(axis_.value_or(0), item.rank())]});
  }

  size_t first_;             // among the loop's appended tensors
  std::optional<int> axis_;  // on which the items differ
};

// Gives the next carried values and then the scanned ones, and may set whether the loop goes on.
using Step = std::function<Values(const Index& counter, const Values& carried, Index& goes_on)>;

// The last carried values, and then the scanned ones, stacked.
Values LoopAtRunTime(Builder& builder, LoopSpec spec, const Values& initial, const Step& step) {
  for (const Value& value : initial) {
    if (value.array) spec.initial.push_back(*value.array);
    if (!value.array && (!value.sequence || value.is_tail)) {
      Unsupported(
          "a loop that a run counts can carry only tensors, and sequences of a known length");
    }
  }
  std::vector<GrowingSequence> sequences;
  size_t scanned = 0;
  const auto body = [&](const Index& counter, const std::vector<Array>& tensors) {
    Values carried;
    for (auto tensor = tensors.begin(); const Value& value : initial) {
      carried.push_back(value.array ? *tensor++ : Value::Sequence({}));
      carried.back().is_tail = !value.array;
    }
    Round round;
    const Values results = step(counter, carried, round.goes_on);
    Require(results.size() >= initial.size(), "its body has too few outputs");
    for (size_t k = initial.size(); k < results.size(); ++k) {
      round.appended.push_back(Stack({TensorOf(results[k])}, 0));
    }
    scanned = round.appended.size();
    sequences.clear();
    for (size_t k = 0; k < initial.size(); ++k) {
      if (initial[k].array) round.carried.push_back(TensorOf(results[k]));
      if (!initial[k].array) sequences.emplace_back(results[k], counter, round);
    }
    return round;
  };
  const LoopResult loop = RunTimeLoop(builder, spec, body);
  Values outputs;
  auto tensor = loop.carried.begin();
  auto sequence = sequences.begin();
  for (const Value& value : initial) {
    outputs.push_back(value.array ? *tensor++ : sequence++->After(*value.sequence, loop));
  }
  outputs.insert(outputs.end(), loop.appended.begin(), loop.appended.begin() + scanned);
  return outputs;
}

// Few rounds are unrolled. So are those that a library could not run as a loop, if they can be.
Values UnrolledOrLooped(Builder& builder, const std::optional<Index>& trips,
                        const std::function<std::optional<Values>()>& unroll,
                        const std::function<Values()>& loop) {
  const Flow::Mark start = builder.Here();
  const bool is_known = !trips || trips->is_constant();
  const bool are_few = trips && is_known && trips->value() <= kMaxUnrolledRounds;
  if (are_few) {
    if (std::optional<Values> outputs = unroll()) return *outputs;
    builder.Rewind(start);
  }
  try {
    return loop();
  } catch (Refusal& refusal) {
    if (are_few || !is_known || refusal.code != absl::StatusCode::kUnimplemented) throw;
    refusal.message = builder.sizes().WithNames(refusal.message);
    builder.Rewind(start);
    if (std::optional<Values> outputs = unroll()) return *outputs;
    throw;
  }
}

Values Loop(const Node& node) {
  Builder& builder = node.builder();
  Require(node.Has(0) || node.Has(1), "it has neither a trip count nor a condition");
  const GraphProto& body = node.GraphAttribute("body");
  Require(body.inputs.size() >= 2 && !body.outputs.empty(),
          "its body must take a counter and a condition");
  LoopSpec spec;
  if (node.Has(0)) {
    node.ScalarInput(0, Types::kIntegers);
    spec.trips = node.KnownSizes(0, {.guess = spec.likely_trips})[0];
  }
  if (node.Has(1)) spec.starts = TruthOf(node.Input(1));
  const Values initial(node.inputs().begin() + std::min<ptrdiff_t>(2, std::ssize(node.inputs())),
                       node.inputs().end());
  // The counter and the condition are scalars, unless the body declares an axis for them.
  const auto declared = [&](size_t input) {
    return body.inputs[input].shape.has_value() && !body.inputs[input].shape->empty() ? Shape{1}
                                                                                      : Shape{};
  };
  const Array is_true = Filled(builder, declared(1), Constant(DType::kBool, 1));
  // As in ONNX Runtime, the body's condition counts even if the node is not given a first one.
  const auto unroll = [&]() -> std::optional<Values> {
    Values carried = initial;
    carried.insert(carried.begin(), is_true);
    Rounds rounds(node, carried);
    Index goes_on = spec.starts;
    for (int64_t trip = 0; trip < spec.trips.value_or(INT64_MAX).value() && goes_on != 0; ++trip) {
      if (!goes_on.is_constant()) return std::nullopt;
      rounds.Run({builder.Integers(declared(0), {trip})}, {});
      goes_on = TruthOf(TensorOf(rounds.carried()[0]));
    }
    Values outputs(rounds.carried().begin() + 1, rounds.carried().end());
    for (size_t k = 0; k < rounds.kept().size(); ++k) outputs.emplace_back(rounds.Stacked(k));
    return outputs;
  };
  const Step step = [&](const Index& counter, Values inputs, Index& goes_on) {
    inputs.insert(inputs.begin(), {builder.Formulas(declared(0), {counter}), is_true});
    const Values outputs = node.context().Inline(body, inputs);
    goes_on = TruthOf(TensorOf(outputs[0]));
    return Values(outputs.begin() + 1, outputs.end());
  };
  return UnrolledOrLooped(builder, spec.trips, unroll,
                          [&] { return LoopAtRunTime(builder, spec, initial, step); });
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
    node.sizes().Agree(scanned[k].shape[0], scanned[0].shape[0],
                       "the scanned inputs differ in length");
  }
  const Index& length = scanned[0].shape[0];
  const Values initial(node.inputs().begin(), node.inputs().begin() + states);
  const auto slices_at = [&](const Index& step) {
    Values slices;
    for (const Array& x : scanned) slices.emplace_back(Pick(x, 0, step));
    return slices;
  };
  const auto unroll = [&] {
    Rounds rounds(node, initial);
    for (int64_t step = 0; step < length.value(); ++step) rounds.Run({}, slices_at(step));
    Values outputs = rounds.carried();
    for (size_t k = 0; k < rounds.kept().size(); ++k) outputs.emplace_back(rounds.Stacked(k));
    return outputs;
  };
  const Step step = [&](const Index& counter, Values inputs, Index&) {
    std::ranges::copy(slices_at(counter), std::back_inserter(inputs));
    return node.context().Inline(node.GraphAttribute("body"), inputs);
  };
  Values outputs = UnrolledOrLooped(node.builder(), length, unroll, [&] {
    return LoopAtRunTime(node.builder(), {.trips = length}, initial, step);
  });
  for (size_t k = 0; states + k < outputs.size(); ++k) {
    const Array y =
        Directed(TensorOf(outputs[states + k]), EntryOf(node, "scan_output_directions", k) != 0);
    outputs[states + k] = MoveAxis(y, 0, AxisIn(EntryOf(node, "scan_output_axes", k), y.rank()));
  }
  return outputs;
}

Values SequenceMap(const Node& node) {
  const size_t length = node.SequenceInput(0).size();
  Rounds rounds(node, {});
  for (size_t k = 0; k < length; ++k) {
    Values items = node.inputs();
    for (Value& item : items) {
      if (item.packed || item.is_tail)
        Unsupported("it cannot take a sequence whose length only a run knows");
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
