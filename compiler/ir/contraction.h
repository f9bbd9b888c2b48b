#pragma once

#include <array>
#include <functional>
#include <optional>

#include "compiler/ir/tensor.h"

namespace hone {

using AxisSet = uint64_t;
constexpr AxisSet AxisBit(int axis) { return axis < 0 ? 0 : AxisSet{1} << axis; }
constexpr bool Has(AxisSet set, int axis) { return (set & AxisBit(axis)) != 0; }
AxisSet AxesIn(const Index& index);
AxisSet AxesIn(const Expr& root);
// The width of the narrowest load that varies along all of these axes, or 0 if none does.
int StorageBits(const Expr& root, AxisSet axes);

// Whether it is a byte that is masked to its low four bits.
bool IsNibble(const Expr& value);

// A stage for which Tensor::is_contraction holds, seen as a batch of matrix products.
struct Contraction {
  struct Operand {
    Expr value;   // of the accumulator's type
    Expr stored;  // the same before it is widened from bytes or a half type
    AxisSet axes = 0;
    int bits = 0;              // as StorageBits gives them
    bool is_constant = false;  // it reads only constants, and can be computed at compile time
  };

  std::array<Operand, 2> operands;  // in the order of the product
  // The operand that reads no activation, if any. Even so, it may depend on run-time sizes.
  std::optional<int> weight;
  DType accumulator = DType::kFloat32;

  // The output axes that the left operand uses are batch axes if the right one uses them too, and
  // rows if not. The other output axes are columns.
  AxisSet batch = 0;
  AxisSet rows = 0;
  AxisSet columns = 0;
  AxisSet depth = 0;  // the inner axes that either uses

  // The activation and the weight, or else the operands in their order.
  const Operand& left() const { return operands[weight == 0 ? 1 : 0]; }
  const Operand& right() const { return operands[weight.value_or(1)]; }
  int right_side() const { return weight.value_or(1); }
  bool has_constant_weight() const { return right().is_constant; }
};

std::optional<Contraction> ContractionOf(const Tensor& stage,
                                         const std::function<bool(TensorId)>& is_constant);
// For a stage that reads these tensors.
std::optional<Contraction> ContractionOf(const Tensor& stage, const std::vector<Tensor>& tensors);

// Whether it has float32 weights and is long enough, on each side, to gain by being halved.
bool IsLargeProduct(const Tensor& stage, const Contraction& product);

// If a product's constant weights are of a half type, rounds its activations to that type too,
// which is how tensor cores take them.
void RoundActivationsLikeWeights(Tensor& stage, const std::optional<Contraction>& product);

}  // namespace hone
