#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/scan_order.h"
#include "compiler/onnx/file/tensor_file.h"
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

// Refuses a shape that is over the limits. Within them, no subscript overflows.
void CheckShape(DType type, const Shape& shape);

// Adds tensors to a graph within the limits, and computes the values that decide shapes. No stage
// that it adds is always empty, or reads a tensor that is.
class Builder {
 public:
  explicit Builder(Sizes& sizes) : sizes_(sizes) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Sizes& sizes() const { return sizes_; }

  Array Input(const std::string& name, DType type, Shape shape, std::vector<std::string> dim_names);
  Array Data(const TensorData& tensor);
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

  // Half types are computed in float32. Widening what was narrowed gives the unrounded tensor.
  Array Widened(const Array& array);
  Array Narrowed(const Array& array, DType type);

  // The elements of a tensor that decides a shape. Refuses one that depends on the model's inputs.
  std::vector<Scalar> Elements(const Array& array);
  // The same if they are known now and take at most `work` steps to get.
  std::optional<std::vector<Scalar>> ElementsIfCheap(const Array& array, int64_t work);
  // Like `Elements`, but each may be an expression of the sizes.
  std::vector<Expr> ElementFormulas(const Array& array);
  // The same for integers.
  Indices ElementIndices(const Array& array);
  // The value of an integer expression in terms of its axes and the sizes, if it has such a form.
  std::optional<Index> IndexOf(const Expr& expr);
  // Counts against the limit on work at compile time.
  void Spend(int64_t work);

  int size() const { return graph_.size(); }
  void Name(const Array& array, const std::string& name);
  // The graph, without the tensors that the outputs do not need.
  Graph Finish(std::vector<Port> outputs) &&;

 private:
  struct Facts {
    TensorId runtime_source = -1;  // an input that it depends on, if any
    bool is_evaluated = false;
    // Of a tensor that depends on no input: the sizes that it depends on and, if it is small, its
    // elements in terms of them.
    std::set<int> sizes;
    std::vector<Expr> formulas;
  };

  Array Add(Tensor tensor);
  Array AddStage(TensorKind kind, const Shape& shape, Reducer reducer, const Graph::Body& value,
                 const Expr& position = {});
  Array ArrayOf(TensorId id);
  std::optional<std::vector<Scalar>> Evaluate(const Array& array, int64_t work);
  // Whether evaluating the tensor takes at most `limit` steps. If so, they count as done.
  bool PayFor(TensorId id, int64_t limit);

  // In builder_formulas.cc. The first makes a stage a constant if its sizes turn out not to matter.
  void FollowSizes(Tensor& tensor, Facts& facts);
  // The expression without loads, or nothing. `maps` is how many more it may look into.
  Expr Closed(const Expr& expr, int& maps);
  Expr ClosedLoad(const Expr& load, int& maps);
  Expr ConstantElement(TensorId id, const Index& position);
  [[noreturn]] void RefuseUnknown(const Array& array);

  Sizes& sizes_;
  Graph graph_;
  std::vector<Facts> facts_;
  std::unordered_map<TensorId, TensorId> widened_;
  Interpreter interpreter_{graph_.tensors};
  int64_t work_ = 0;
};

}  // namespace hone::onnx
