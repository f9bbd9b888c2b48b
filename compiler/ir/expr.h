#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "compiler/ir/index/shape.h"
#include "compiler/ir/op.h"

namespace hone {

// A tensor's position in its graph or subgraph.
using TensorId = int;

struct ExprNode;

// An immutable scalar expression over the axes of a stage. Subexpressions may be shared. The
// functions that build one fold constants, and fail a check on operands of the wrong type.
class Expr {
 public:
  Expr() = default;
  explicit Expr(ExprNode node);

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  DType type() const;

  // Structural.
  friend bool operator==(const Expr& a, const Expr& b);

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Op op;
  DType type;
  std::vector<Expr> operands;
  Indices indices;
  Scalar constant;
  TensorId tensor = -1;
  std::vector<int> gathered_axes;  // of a kLoad: the axis that each operand subscripts
  uint64_t hash = 0;
  int depth = 0;
};

Expr Constant(Scalar value);
Expr Constant(DType type, double value);
// The index as an int64 value.
Expr IndexValue(const Index& index);
// An element. The indices must be in bounds wherever the guards around the load let it happen.
Expr Load(TensorId tensor, DType type, Indices indices);
// A load whose subscript on axes[i] is the int64 positions[i], clamped to the tensor's bounds.
// `indices` holds 0 on those axes.
Expr Gather(TensorId tensor, DType type, Indices indices, std::vector<int> axes,
            std::vector<Expr> positions);
// The finished reduction, for use in its stage's value.
Expr Accumulator(DType type);
// `inside` where every condition is >= 0, else `outside`. Only the chosen side reads memory.
Expr Guard(const Indices& conditions, const Expr& inside, const Expr& outside);
// An int64 position from the model's user. A negative one counts from the end, and one outside
// [-extent, extent) makes the run fail with HONE_BAD_INDEX.
Expr CheckIndex(const Expr& position, const Index& extent);
Expr Cast(const Expr& value, DType type);
// Between a float and an integer of the same size.
Expr Bitcast(const Expr& value, DType type);
// Any operation that OpInfo counts as arithmetic.
Expr Apply(Op op, std::vector<Expr> operands);

inline Expr operator-(const Expr& a) { return Apply(Op::kNeg, {a}); }
inline Expr operator+(const Expr& a, const Expr& b) { return Apply(Op::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Apply(Op::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Apply(Op::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return Apply(Op::kDiv, {a, b}); }
inline Expr Select(const Expr& condition, const Expr& yes, const Expr& no) {
  return Apply(Op::kSelect, {condition, yes, no});
}

inline Expr Quantized(const Expr& value, const Expr& zero_point) {
  return Apply(Op::kQuantize, {value, zero_point});
}
// A byte of the other signedness, which is 128 more as a uint8, and 128 less as an int8.
Expr Flipped(const Expr& byte);

// Builds a node like this one from its (changed) parts, folding as the functions above do.
Expr Rebuild(ExprNode node);

// These visit each shared node once, operands first, and accept an empty Expr.
void ForEachNode(const Expr& root, const std::function<void(const Expr&)>& visit);
// `rewrite` sees each node with its operands already rewritten.
Expr Rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rewrite);
// Replaces variable i by values[i].
Expr Substitute(const Expr& root, std::span<const Index> values);
// Replaces size i by values[i].
Expr BindSizes(const Expr& root, std::span<const int64_t> values);
Expr ReplaceAccumulator(const Expr& root, const Expr& value);
// The distinct loads.
std::vector<Expr> LoadsIn(const Expr& root);
bool UsesVariable(const Expr& root, int variable);
bool DependsOnSizes(const Expr& root);

}  // namespace hone
