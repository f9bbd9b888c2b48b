#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "compiler/ir/expr.h"

namespace hone {

// A block's position in its graph.
using BlockId = int;

// How a tensor gets its elements. Every kind from kMap on is a stage.
enum class TensorKind : uint8_t {
  // From the model's user, or a variable that blocks store to.
  kInput,
  // Known at compile time. In a subgraph it has no data: only the fact matters.
  kConstant,
  // out[axes] = value
  kMap,
  // out[axes] = value, in which Accumulator() is `term` reduced over the inner axes.
  kReduce,
  // out[..., i] = `value` reduced over 0..i of the last axis. With a `position`, the scan takes the
  // axis and direction in which that rises: see scan_order.h.
  kScan,
  // out[..., i] = where along the last axis the i-th smallest int64 `value` is; ties keep order.
  // With an inner axis, the values lie along that instead, and only the smallest are kept.
  kSort,
  // out[axes] = value. Then, for each point of the inner axes in order, `term` is reduced into the
  // element at the row-major `position`, an int64 that is clamped to the tensor.
  kScatter,
  // out[row, group, i] = value i of the leaves that the row reaches, reduced: see forest.h.
  kForest,
};

enum class Reducer : uint8_t { kSum, kProduct, kMin, kMax, kReplace /* kScatter only */ };

// A dense row-major tensor and its definition. In its expressions, variables 0 to rank - 1 are its
// axes, and the inner axes follow them. A scatter's term and position use only the inner ones.
struct Tensor {
  std::string name;  // for messages; never part of a subgraph's identity
  TensorKind kind = TensorKind::kInput;
  DType type = DType::kFloat32;
  Shape shape;
  Bytes data;

  Expr value;
  Shape inner_shape;
  Reducer reducer = Reducer::kSum;
  Expr term;
  Expr position;
  // A scale or a zero point. It never becomes a literal, so that equal layers stay one task.
  bool is_parameter = false;
  BlockId block = 0;       // in which a stage runs
  std::vector<int> nodes;  // of the model, that a stage computes; the principal one first

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_stage() const { return kind >= TensorKind::kMap; }
  // A stage that may be tiled, fused and laid out freely.
  bool is_regular() const { return kind == TensorKind::kMap || kind == TensorKind::kReduce; }
  // A map that only moves elements, or fills in constants around them.
  bool is_view() const;
  // A sum of products of two operands that depend on the inner axes.
  bool is_contraction() const;
  // Upper bounds, where the shape depends on sizes.
  int64_t elements() const { return MostElements(shape); }
  int64_t bytes() const { return elements() * ByteSize(type); }
  // The extents of the axes and then of the inner axes.
  Shape IterationShape() const;

  // Those of its term, its position and its value, in that order.
  void ForEachNode(const std::function<void(const Expr&)>& visit) const;
  std::vector<Expr> Loads() const;
  bool DependsOnSizes() const;
  // Replaces size i by values[i].
  void BindSizes(std::span<const int64_t> values);
  // Replaces each expression that the tensor has.
  void Transform(const std::function<Expr(const Expr&)>& transform);
  void RewriteLoads(const std::function<Expr(const Expr&)>& rewrite);
};

Tensor MapTensor(Shape shape, Expr value);

// By tensor, the stages that read it, in order and once each.
std::vector<std::vector<TensorId>> ReadersOf(const std::vector<Tensor>& tensors);

// Makes each load read tensor new_id(its tensor).
void RenumberLoads(Tensor& tensor, const std::function<TensorId(TensorId)>& new_id);

// Replaces each load from `source`, a map with the number `id`, by its definition.
void InlineInto(Tensor& reader, TensorId id, const Tensor& source);

Scalar IdentityOf(Reducer reducer, DType type);
Op OpOf(Reducer reducer);

}  // namespace hone
