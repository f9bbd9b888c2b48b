#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/op_info.h"

namespace hone {

// How lowering spells a dot instruction in the loop IR.
enum class DotExpansion : uint8_t { kMultiplyAdd, kMultiplyThenAdd };

// A way to add products to each lane of a vector of sums.
struct DotInstruction {
  std::string_view name;
  std::string_view feature;  // as in Target::llvm_features; empty if every CPU has it
  // The types of the operands as Contraction orders them. If these lack the accumulator's type, it
  // takes the operands as they are stored, and packing keeps them so.
  TypeSet left;
  TypeSet right;
  TypeSet accumulator;
  int depth;         // consecutive terms that it adds to a lane; panels hold them side by side
  int instructions;  // that it takes, so its rate is depth / instructions times that of an FMA
  int temporaries;   // vector registers, besides the operands and the sum
  DotExpansion expansion;

  bool Widens(DType sum) const { return !Has(right, sum); }
};

// Those that a CPU with these features has, best first.
std::vector<DotInstruction> DotInstructionsWith(std::string_view llvm_features);

// The first that suits operands stored in these types. Every type of number has one.
const DotInstruction& ChooseDot(std::span<const DotInstruction> dots, DType left, DType right,
                                DType accumulator);

}  // namespace hone
