#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/contraction.h"
#include "compiler/ir/op_info.h"

namespace hone {

// How lowering spells a dot instruction in the loop IR.
enum class DotExpansion : uint8_t {
  kMultiplyAdd,
  kMultiplyThenAdd,
  kBytes,        // of opposite signedness
  kSignedBytes,  // packing flips unsigned activations, and makes up for that
  kWidenedBytes,
  // Pairs of products go into 16 bits, and `chain` of those sums are added before they are widened.
  // Runs of weights that could overflow them are found at compile time, and taken as kWidenedBytes.
  kBytePairs,
  kBfloat16Pairs,
};

// A way to add products to each lane of a vector of sums.
struct DotInstruction {
  std::string_view name;     // in a schedule
  std::string_view feature;  // LLVM's name; empty if every CPU has it
  // The types of the operands as Contraction orders and stores them. A nibble counts as kUint4.
  TypeSet left;
  TypeSet right;
  TypeSet accumulator;
  DotExpansion expansion;
  int depth = 1;        // neighbouring terms that it adds to a lane; panels hold them side by side
  int chain = 1;        // instructions that go together
  double cost = 1;      // of those, in multiply-adds that would take as long
  int temporaries = 0;  // vector registers, besides the operands and the sums

  // A wide one is a schedule's choice, and needs its right operand in panels.
  bool is_wide() const { return depth > 1; }
  int terms() const { return depth * chain; }
  bool may_overflow() const {
    return expansion == DotExpansion::kBytePairs && !Has(right, DType::kUint4);
  }
};

// Those that a CPU with these features has, best first.
std::vector<DotInstruction> DotInstructionsWith(std::string_view llvm_features);
// The name as the table has it, or nothing if no wide instruction has it.
std::optional<std::string_view> WideDotNamed(std::string_view name);

// The best that takes one term at a time. Every type of number has one.
const DotInstruction& PlainDot(std::span<const DotInstruction> dots, DType accumulator);
// The wide ones that are worth trying for a product whose weights have this Subgraph::headroom.
std::vector<DotInstruction> WideDots(std::span<const DotInstruction> dots,
                                     const Contraction& product, int headroom);
// The best rate for operands of these types, as a multiple of that for float32.
double PeakOverFloat32(std::span<const DotInstruction> dots, DType left, DType right);

}  // namespace hone
