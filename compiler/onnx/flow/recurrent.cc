#include "compiler/onnx/flow/recurrent.h"

#include "compiler/onnx/flow/loop.h"
#include "compiler/onnx/ops/activation.h"
#include "compiler/onnx/ops/operators.h"

namespace hone::onnx {
namespace {

// What a layer carries from step to step: the hidden state, then the cell's if there is one.
using State = std::vector<Array>;

// One direction of a layer. Gates are [batch, gates * hidden], one after another.
struct Direction {
  const Node& node;
  int number;
  Index hidden;
  Array projected;  // [steps, batch, gates * hidden]: the inputs' share, with their bias
  Array recurrence;
  Array recurrent_bias;
  std::vector<Activation> activations;
  Rounding rounding;

  // The product of `state` with `count` gates' recurrent weights.
  Array Recur(const Array& state, int first_gate, int count) const {
    return MatMul(rounding(state),
                  Transpose(Slice(recurrence, 0, hidden * first_gate, hidden * count), {1, 0}));
  }
  Expr FromInput(const Index& step, const Indices& i, int gate) const {
    return projected({step, i[0], hidden * gate + i[1]});
  }
  // `product` starts at `first_gate`.
  Expr FromState(const Array& product, const Indices& i, int gate, int first_gate = 0) const {
    return product({i[0], hidden * (gate - first_gate) + i[1]}) +
           recurrent_bias({hidden * gate + i[1]});
  }
  Expr Activate(int which, const Expr& x) const {
    if (!node.Has("clip")) return activations[which](x);
    const Expr limit = Like(x, node.Float("clip"));
    return activations[which](Smaller(Larger(x, -limit), limit));
  }
};

struct Cell {
  int gates;
  int states;
  std::vector<std::string> activations;  // the defaults
  State (*step)(const Direction&, const Index& step, const State&);
  Rounding rounding = [](const Array& x) { return x; };
};

State RnnStep(const Direction& d, const Index& step, const State& state) {
  const Array product = d.Recur(state[0], 0, 1);
  return {d.node.builder().Map(state[0].shape, [&](const Indices& i) {
    return d.Activate(0, d.FromInput(step, i, 0) + d.FromState(product, i, 0));
  })};
}

State GruStep(const Direction& d, const Index& step, const State& state) {
  enum : uint8_t { kUpdate, kReset, kCandidate };
  Builder& builder = d.node.builder();
  const Array& h = state[0];
  const bool resets_product = d.node.Flag("linear_before_reset");
  const Array product = d.Recur(h, 0, resets_product ? 3 : 2);
  const auto gate = [&](const Indices& i, int which) {
    return d.Activate(0, d.FromInput(step, i, which) + d.FromState(product, i, which));
  };
  const Array reset_product =
      resets_product
          ? product
          : d.Recur(builder.Map(h.shape, [&](const Indices& i) { return gate(i, kReset) * h(i); }),
                    kCandidate, 1);
  return {builder.Map(h.shape, [&](const Indices& i) {
    const Expr recurrent = resets_product ? gate(i, kReset) * d.FromState(product, i, kCandidate)
                                          : d.FromState(reset_product, i, kCandidate, kCandidate);
    const Expr candidate = d.Activate(1, d.FromInput(step, i, kCandidate) + recurrent);
    const Expr update = gate(i, kUpdate);
    return (Like(update, 1) - update) * candidate + update * h(i);
  })};
}

State LstmStep(const Direction& d, const Index& step, const State& state) {
  enum : uint8_t { kInput, kOutput, kForget, kCandidate };
  const Node& node = d.node;
  const Array product = d.Recur(state[0], 0, 4);
  const auto gate = [&](const Indices& i, int which, const Array& cell) {
    Expr sum = d.FromInput(step, i, which) + d.FromState(product, i, which);
    if (node.Has(7) && which != kCandidate) {
      sum = sum + node.Input(7)({d.number, d.hidden * which + i[1]}) * cell(i);
    }
    return d.Activate(which == kCandidate ? 1 : 0, sum);
  };
  const Array& old = state[1];
  const Array cell = node.builder().Map(old.shape, [&](const Indices& i) {
    const Expr input = gate(i, kInput, old);
    const Expr forget = node.Flag("input_forget") ? Like(input, 1) - input : gate(i, kForget, old);
    return forget * old(i) + input * gate(i, kCandidate, old);
  });
  return {node.builder().Map(
              old.shape,
              [&](const Indices& i) { return gate(i, kOutput, cell) * d.activations[2](cell(i)); }),
          cell};
}

// Those of all directions. Each takes its parameters from the front of the lists.
std::vector<Activation> ReadActivations(const Node& node, const Cell& cell, int directions) {
  std::vector<std::string> names = node.Strings("activations");
  for (int k = 0; k < directions && !node.Has("activations"); ++k) {
    names.insert(names.end(), cell.activations.begin(), cell.activations.end());
  }
  Require(names.size() >= directions * cell.activations.size(), "it needs ",
          directions * cell.activations.size(), " activations, but has ", names.size());
  const std::vector<double> alphas = node.Floats("activation_alpha");
  const std::vector<double> betas = node.Floats("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    Activation& activation = activations.emplace_back(ActivationNamed(name));
    if (activation.parameters > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.parameters > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

// A layer over time. Inside, tensors have their steps or directions first.
class Layer {
 public:
  Layer(const Node& node, Cell cell)
      : node_(node),
        cell_(std::move(cell)),
        way_(node.Choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(way_ == "bidirectional" ? 2 : 1),
        x_(node.Input(0, Types::kFloats)) {
    RequireRank(x_, 3, 3, "X");
    RequireRank(node.Input(2), 3, 3, "R");
    x_ = SwapLayout(x_);
    hidden_ = node.Count("hidden_size", Fixed(node.Input(2).shape[2]));
    if (node.Has(4)) ReadLengths(node.Input(4, Types::kIntegers));
    if (node.Has(7)) Operand(7, {hidden_ * 3}, "P");
    node.sizes().AtLeast(x_.shape[0], 1, "X has no steps");
  }

  Values Lower() const {
    std::vector<Array> sequences;
    std::vector<State> finals(cell_.states);
    for (int number = 0; number < directions_; ++number) {
      State state = InitialState(number);
      sequences.push_back(RunSteps(MakeDirection(number), number == 1 || way_ == "reverse", state));
      // A sequence of no steps ends in zeros, not in its initial state, as in ONNX Runtime.
      for (int s = 0; s < cell_.states; ++s)
        finals[s].push_back(WithinLength(0, state[s], nullptr));
    }
    const Array y = Stack(sequences, 1);
    Values results = {node_.Flag("layout") ? MoveAxis(y, 2, 0) : y};
    for (const State& states : finals) results.emplace_back(SwapLayout(Stack(states, 0)));
    return results;
  }

 private:
  // Gives the outputs, [steps, batch, hidden], and leaves the last state.
  Array RunSteps(const Direction& direction, bool is_reversed, State& state) const {
    const Index& steps = x_.shape[0];
    const auto step_of = [&](const Index& k) { return is_reversed ? steps - 1 - k : k; };
    const auto advance = [&](const Index& k, State now) {
      const State next = cell_.step(direction, step_of(k), now);
      for (int s = 0; s < cell_.states; ++s) now[s] = WithinLength(step_of(k), next[s], &now[s]);
      return std::pair{now, WithinLength(step_of(k), next[0], nullptr)};
    };
    if (steps.is_constant() && steps.value() <= kMaxUnrolledRounds) {
      std::vector<Array> outputs(steps.value());
      for (int64_t k = 0; k < outputs.size(); ++k)
        std::tie(state, outputs[step_of(k).value()]) = advance(k, state);
      return Stack(outputs, 0);
    }
    const LoopResult loop = RunTimeLoop(node_.builder(), {.trips = steps, .initial = state},
                                        [&](const Index& k, const State& now) {
                                          const auto [next, output] = advance(k, now);
                                          return Round{next, {Stack({output}, 0)}};
                                        });
    state = loop.carried;
    return View(loop.appended[0], Inserted(state[0].shape, 0, steps),
                [&](const Indices& i) { return With(i, 0, step_of(i[0])); });
  }

  Array SwapLayout(const Array& x) const { return node_.Flag("layout") ? MoveAxis(x, 0, 1) : x; }

  void ReadLengths(const Array& given) {
    RequireShape(given, {x_.shape[1]}, "sequence_lens");
    const Array lengths =
        Each(given, [&](const Expr& length) { return CheckedOffset(length, x_.shape[0] + 1); });
    is_live_ = node_.builder().Map(Part(x_.shape, 0, 2), [&](const Indices& i) {
      return Less(IndexValue(i[0]), lengths({i[1]}));
    });
    const auto known =
        node_.builder().ElementsIfCheap(ReduceOver(lengths, {0}, Reducer::kMin), 1 << 16);
    shortest_ = known ? known->front().AsInteger() : 0;
  }

  // An input with one entry of `shape` for each direction. A missing one is zeros.
  Array Operand(int input, const Shape& shape, const char* name) const {
    const Shape whole = Inserted(shape, 0, directions_);
    if (input > 2 && !node_.Has(input)) return Filled(node_.builder(), whole, Constant(x_.type, 0));
    Array operand = node_.InputLike(input, x_);
    if ((input == 5 || input == 6) && operand.rank() == 3) operand = SwapLayout(operand);
    RequireShape(operand, whole, name);
    return operand;
  }

  Direction MakeDirection(int number) const {
    const Index width = hidden_ * cell_.gates;
    const Array weights = Pick(Operand(1, {width, x_.shape[2]}, "W"), 0, number);
    const Array biases = Pick(Operand(3, {width * 2}, "B"), 0, number);
    const Array product = MatMul(cell_.rounding(x_), Transpose(weights, {1, 0}));
    const std::vector<Activation> all = ReadActivations(node_, cell_, directions_);
    const auto first = all.begin() + number * std::ssize(cell_.activations);
    return {node_,
            number,
            hidden_,
            Each(Op::kAdd, product, Slice(biases, 0, 0, width)),
            Pick(Operand(2, {width, hidden_}, "R"), 0, number),
            Slice(biases, 0, width, width),
            {first, first + std::ssize(cell_.activations)},
            cell_.rounding};
  }

  State InitialState(int number) const {
    State state;
    for (int s = 0; s < cell_.states; ++s) {
      const Shape shape = {x_.shape[1], hidden_};
      const Array given = Pick(Operand(5 + s, shape, "the initial state"), 0, number);
      state.push_back(given.shape == shape ? given : node_.builder().Map(shape, given));
    }
    return state;
  }

  // `fresh` for the sequences that reach this step, and `otherwise` or zero for the rest.
  Array WithinLength(const Index& step, const Array& fresh, const Array* otherwise) const {
    if (step.range().max < shortest_) return fresh;
    return node_.builder().Map(fresh.shape, [&](const Indices& i) {
      return Select(is_live_({step, i[0]}), fresh(i),
                    otherwise != nullptr ? (*otherwise)(i) : Constant(fresh.type, 0));
    });
  }

  const Node& node_;
  Cell cell_;
  std::string_view way_;
  int directions_;
  Array x_;
  Index hidden_;
  int64_t shortest_ = INT64_MAX;  // a length that every sequence is known to have
  Array is_live_;                 // [steps, batch]
};

}  // namespace

Values Lstm(const Node& node, Rounding rounding) {
  return Layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmStep, rounding}).Lower();
}

Operators RecurrentOperators() {
  return {
      {"GRU", 6,
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "linear_before_reset output_sequence",
       [](const Node& node) { return Layer(node, {3, 1, {"Sigmoid", "Tanh"}, GruStep}).Lower(); }},
      {"LSTM", 8,
       "activation_alpha activation_beta activations clip direction hidden_size input_forget "
       "layout "
       "output_sequence",
       [](const Node& node) { return Lstm(node, Cell().rounding); }},
      {"RNN", 6,
       "activation_alpha activation_beta activations clip direction hidden_size layout "
       "output_sequence",
       [](const Node& node) { return Layer(node, {1, 1, {"Tanh"}, RnnStep}).Lower(); }},
  };
}

}  // namespace hone::onnx
