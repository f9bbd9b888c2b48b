#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/forest.h"
#include "compiler/ir/graph.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/scan_order.h"
#include "compiler/onnx/file/tensor_file.h"
#include "compiler/onnx/flow/flow.h"
#include "compiler/onnx/limits.h"
#include "compiler/onnx/refusal.h"
#include "compiler/onnx/shapes/sizes.h"

namespace hone::onnx {

class Builder;

// A tensor of the graph being built.
struct Array {
  Builder* builder = nullptr;
  TensorId id = -1;
  DType type = DType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool empty() const { return ElementCount(shape) == 0; }  // whatever the sizes
  Sizes& sizes() const;

  // An element. That of a one-element constant is its value.
  Expr operator()(Indices indices) const;
  // The element that broadcasting puts at these axes of a larger result.
  Expr Stretched(const Indices& axes) const;
  // An element whose subscripts on `axes` are the int64 `positions`, clamped. One that is just an
  // IndexValue must be in range.
  Expr Gathered(Indices indices, const std::vector<int>& axes,
                const std::vector<Expr>& positions) const;
};

// Refuses a shape whose fixed extents are over the limits. Within them, no subscript overflows.
void CheckShape(DType type, const Shape& shape);

// What to expect of a size that is read from data.
struct Expected {
  // One that may be negative is clamped, which changes no slice. Any other is checked.
  Range range = {-2 * kMaxElements, 2 * kMaxElements};
  Index guess = 1;  // for tuning
};

inline Expected ExpectedExtent(Index guess) { return {{0, kMaxElements}, std::move(guess)}; }

// Adds tensors to a graph within the limits, and computes the values that decide shapes. No stage
// that it adds is always empty, or reads a tensor that is.
class Builder {
 public:
  explicit Builder(InputSizes& inputs) : sizes_(inputs, graph_) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Sizes& sizes() { return sizes_; }
  Flow& flow() { return flow_; }
  // As those of `flow`.
  Flow::Mark Here() const { return flow_.Here(); }
  void Rewind(const Flow::Mark& mark);

  Array Input(const std::string& name, DType type, Shape shape, std::vector<std::string> dim_names);
  Array Data(const TensorData& tensor);
  Array Empty(DType type, Shape shape);
  // A tensor that blocks store to, for use from the open block on.
  Array Variable(DType type, Shape shape);
  void Store(BlockId block, const Array& variable, const Array& source,
             const Index& first_element = 0);
  // An input that a context keeps. `updated` names the result that UpdateState may give for it.
  Array KeptInput(State state, DType type, const std::string& updated);
  // If a state may take that result in place: its new value, which has `length` along the axis and
  // `fresh` after the old rows. With `places`, an int64 [sequences, steps], those say where along
  // the axis each new row goes.
  std::optional<Array> UpdateState(const std::string& result, const Array& fresh, int axis,
                                   const Index& length, const std::optional<Array>& places = {},
                                   bool clears_rest = false);
  // Gives a state its value for the next run.
  void KeepState(const std::string& input, const Array& next);
  // Whether it holds just an input's elements, in any order and type.
  bool IsCopyOfInput(const Array& array) const;
  // Equal for two arrays that hold the same elements because they are defined alike.
  uint64_t FingerprintOf(const Array& array) const;
  // Whether it depends on no input of the model.
  bool IsConstant(const Array& array) const { return facts_[array.id].runtime_source < 0; }
  // If its elements are those of another array, Flipped, that one.
  std::optional<Array> Unflipped(const Array& array);
  // The same elements as a scale or a zero point: see Tensor::is_parameter.
  Array Parameter(const Array& array);
  bool IsParameter(const Array& array) const { return graph_[array.id].is_parameter; }
  // What `make` gave for this key on the way here, or else what it gives now.
  Array Shared(uint64_t key, const std::function<Array()>& make);
  // A constant whose element at each row-major position is computed now.
  Array Table(DType type, const Shape& shape, const std::function<Scalar(int64_t)>& element);
  Array Integers(const Shape& shape, const std::vector<int64_t>& values);
  // The same for values that may depend on sizes.
  Array Formulas(const Shape& shape, const Indices& values);
  Array Floats(DType type, const Shape& shape, const std::vector<double>& values);

  Array Map(const Shape& shape, const Graph::Body& value);
  Array Reduce(const Shape& shape, const Shape& inner_shape, Reducer reducer,
               const Graph::InnerBody& term);
  // Along the last axis, unless there is an order.
  Array Scan(const Shape& shape, Reducer reducer, const Graph::Body& value,
             std::optional<ScanOrder> order = std::nullopt);
  // Along the last axis, the positions of the `wanted` smallest int64 keys, or else of all.
  Array Sort(const Shape& shape, const Graph::Body& key,
             const std::optional<Index>& wanted = std::nullopt);
  // `base`, with `term` reduced into the row-major `position` for each point of `points`.
  Array Scatter(const Array& base, const Shape& points, Reducer reducer,
                const Graph::Body& position, const Graph::Body& term);

  // A forest of these extents, for [rows, columns] keys.
  Array Trees(const Forest& forest, Reducer reducer, const Array& keys, const Array& table,
              const Array& leaves);

  // Half types are computed in float32. Widening what was narrowed gives the unrounded tensor.
  Array Widened(const Array& array);
  Array Narrowed(const Array& array, DType type);

  // The elements of a tensor that decides a shape. Refuses one that depends on the model's inputs.
  std::vector<Scalar> Elements(const Array& array);
  // The same if they are known now and take at most `work` steps to get.
  std::optional<std::vector<Scalar>> ElementsIfCheap(const Array& array, int64_t work);
  // The elements as expressions: of the sizes where that is possible, and else loads.
  std::vector<Expr> ElementFormulas(const Array& array);
  // The elements as formulas of the sizes. Those that have none become late sizes.
  Indices ElementIndices(const Array& array, const Expected& expected = {});
  // The same for an integer expression without axes. `name` is for messages.
  Index SizeOf(const Expr& value, const std::string& name, const Expected& expected);
  // The value of an integer expression in terms of its axes and the sizes, if it has such a form.
  std::optional<Index> IndexOf(const Expr& expr);
  // Counts against the limit on work at compile time.
  void Spend(int64_t work);

  int size() const { return graph_.size(); }
  void Name(const Array& array, const std::string& name);
  // Gives the node the stages from `first` on that no node inside it has.
  void Credit(TensorId first, SourceNode node);
  // The graph, without the tensors that the outputs do not need.
  Graph Finish(std::vector<Port> outputs) &&;

 private:
  struct Facts {
    TensorId runtime_source = -1;  // an input or a variable that it depends on, if any
    bool is_evaluated = false;
    // Of a tensor that depends on no input: the sizes that it depends on and, if it is small, its
    // elements in terms of them.
    std::set<int> sizes;
    std::vector<Expr> formulas;
  };

  void LimitElements(const Shape& shape);
  Array Add(Tensor tensor);
  Array AddStage(TensorKind kind, const Shape& shape, Reducer reducer, const Graph::Body& value,
                 const Expr& position = {});
  Array ArrayOf(TensorId id);
  Array ViewOfState(const State& state, const Shape& shape);
  std::optional<std::vector<Scalar>> Evaluate(const Array& array, int64_t work);
  // Whether evaluating the tensor takes at most `limit` steps. If so, they count as done.
  bool PayFor(TensorId id, int64_t limit);

  // In builder_formulas.cc. The first makes a stage a constant if its sizes turn out not to matter.
  void FollowSizes(Tensor& tensor, Facts& facts);
  // The expression without loads, or nothing. `maps` is how many more it may look into.
  Expr Closed(const Expr& expr, int& maps);
  Expr ClosedLoad(const Expr& load, int& maps);
  // The load that gives an integer's value, before any stage that only moves or widens it.
  Expr OriginOf(Expr value) const;
  Expr ConstantElement(TensorId id, const Index& position);
  [[noreturn]] void RefuseUnknown(const Array& array);

  Graph graph_;
  Sizes sizes_;
  Flow flow_{graph_, sizes_};
  std::vector<Facts> facts_;
  std::unordered_map<TensorId, TensorId> widened_;
  std::unordered_map<uint64_t, TensorId> shared_;
  std::unordered_map<std::string, size_t> updated_;  // states, by the result that updates them
  Interpreter interpreter_{graph_.tensors};
  int64_t work_ = 0;
};

}  // namespace hone::onnx
