#include "compiler/cpu/dot_instructions.h"

#include <algorithm>
#include <iterator>
#include <string>

namespace hone {
namespace {

using enum DotExpansion;

// Best first. LLVM splits a kMultiplyAdd in two on a CPU that cannot fuse it.
constexpr DotInstruction kDots[] = {
    {"vfmadd", "+fma", kFloatTypes, kFloatTypes, kFloatTypes, 1, 1, 0, kMultiplyAdd},
    {"fmla", "+neon", kFloatTypes, kFloatTypes, kFloatTypes, 1, 1, 0, kMultiplyAdd},
    {"float mul, add", "", kFloatTypes, kFloatTypes, kFloatTypes, 1, 2, 1, kMultiplyAdd},
    {"integer mul, add", "", kIntegerTypes, kIntegerTypes, kIntegerTypes, 1, 2, 1,
     kMultiplyThenAdd},
};

}  // namespace

std::vector<DotInstruction> DotInstructionsWith(std::string_view llvm_features) {
  const std::string listed = std::string(llvm_features) + ",";
  std::vector<DotInstruction> dots;
  std::ranges::copy_if(kDots, std::back_inserter(dots), [&](const DotInstruction& dot) {
    return listed.find(std::string(dot.feature) + ",") != std::string::npos;
  });
  return dots;
}

const DotInstruction& ChooseDot(std::span<const DotInstruction> dots, DType left, DType right,
                                DType accumulator) {
  const auto found = std::ranges::find_if(dots, [&](const DotInstruction& dot) {
    return Has(dot.accumulator, accumulator) &&
           (!dot.Widens(accumulator) || (Has(dot.left, left) && Has(dot.right, right)));
  });
  HONE_CHECK(found != dots.end());
  return *found;
}

}  // namespace hone
