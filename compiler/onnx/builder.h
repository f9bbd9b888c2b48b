#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/interpreter.h"
#include "compiler/onnx/refusal.h"
#include "compiler/onnx/tensor_file.h"

namespace hone::onnx {

class Builder;

// A tensor of the graph being built.
struct Array {
  Builder* builder = nullptr;
  TensorId id = -1;
  DType type = DType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool empty() const { return ElementCount(shape) == 0; }

  // An element. That of a one-element constant is its value.
  Expr operator()(Indices indices) const;
  // The element that broadcasting puts at these axes of a larger result.
  Expr Stretched(const Indices& axes) const;
  // An element whose subscripts on `axes` are the int64 `positions`, clamped.
  Expr Gathered(Indices indices, const std::vector<int>& axes,
                const std::vector<Expr>& positions) const;
};

// The value of a size that an operator cannot take as a range.
int64_t Fixed(const Index& size);

// Refuses a shape that is over the limits. Within them, no subscript overflows.
void CheckShape(DType type, const Shape& shape);

// Adds tensors to a graph within the limits, and computes the values that decide shapes. No stage
// that it adds is empty or reads an empty tensor.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Array Input(const std::string& name, DType type, Shape shape, std::vector<std::string> dim_names);
  Array Data(const TensorData& tensor);
  // A constant whose element at each row-major position is computed now.
  Array Table(DType type, const Shape& shape, const std::function<Scalar(int64_t)>& element);
  Array Integers(const Shape& shape, const std::vector<int64_t>& values);
  Array Floats(DType type, const Shape& shape, const std::vector<double>& values);

  Array Map(const Shape& shape, const Graph::Body& value);
  Array Reduce(const Shape& shape, const Shape& inner_shape, Reducer reducer,
               const Graph::InnerBody& term);
  // Both work along the last axis.
  Array Scan(const Shape& shape, Reducer reducer, const Graph::Body& value);
  Array Sort(const Shape& shape, const Graph::Body& key);
  // `base`, with `term` reduced into the row-major `position` for each point of `points`.
  Array Scatter(const Array& base, const Shape& points, Reducer reducer,
                const Graph::Body& position, const Graph::Body& term);

  // Half types are computed in float32. Widening what was narrowed gives the unrounded tensor.
  Array Widened(const Array& array);
  Array Narrowed(const Array& array, DType half_type);

  // The elements of a tensor that decides a shape. Refuses one that depends on the model's inputs.
  std::vector<Scalar> Elements(const Array& array);
  // The same if they are known now and take at most `work` steps to get.
  std::optional<std::vector<Scalar>> ElementsIfCheap(const Array& array, int64_t work);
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
  };

  Array Add(Tensor tensor);
  Array AddStage(TensorKind kind, const Shape& shape, Reducer reducer, const Graph::Body& value);
  Array ArrayOf(TensorId id);
  std::optional<std::vector<Scalar>> Evaluate(const Array& array, int64_t work);
  // Whether evaluating the tensor takes at most `limit` steps. If so, they count as done.
  bool PayFor(TensorId id, int64_t limit);

  Graph graph_;
  std::vector<Facts> facts_;
  std::unordered_map<TensorId, TensorId> widened_;
  Interpreter interpreter_{graph_.tensors};
  int64_t work_ = 0;
};

}  // namespace hone::onnx
