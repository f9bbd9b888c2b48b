#include "compiler/cpu/dot_instructions.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "base/check.h"

namespace hone {
namespace {

using enum DotExpansion;

constexpr TypeSet kU8 = TypeBit(DType::kUint8);
constexpr TypeSet kS8 = TypeBit(DType::kInt8);
constexpr TypeSet kU4 = TypeBit(DType::kUint4);
constexpr TypeSet kS32 = TypeBit(DType::kInt32);
constexpr TypeSet kBf16 = TypeBit(DType::kBfloat16);
constexpr TypeSet kF32 = TypeBit(DType::kFloat32);

// Best first. The costs for AVX2 are measured on Zen 3, and the others are as published. LLVM
// splits a kMultiplyAdd in two on a CPU that cannot fuse it.
constexpr DotInstruction kDots[] = {
    {"vfmadd", "+fma", kFloatTypes, kFloatTypes, kFloatTypes, kMultiplyAdd},
    {"fmla", "+neon", kFloatTypes, kFloatTypes, kFloatTypes, kMultiplyAdd},
    {"float mul, add", "", kFloatTypes, kFloatTypes, kFloatTypes, kMultiplyAdd, 1, 1, 2, 1},
    {"integer mul, add", "", kIntegerTypes, kIntegerTypes, kIntegerTypes, kMultiplyThenAdd, 1, 1, 2,
     1},
    {"vpdpbusd", "+avx512vnni", kU8, kS8, kS32, kBytes, 4},
    {"vpdpbusd", "+avx512vnni", kS8, kU4, kS32, kBytes, 4, 1, 1, 1},
    {"vpdpbusd", "+avxvnni", kU8, kS8, kS32, kBytes, 4},
    {"vpdpbusd", "+avxvnni", kS8, kU4, kS32, kBytes, 4, 1, 1, 1},
    {"usdot", "+i8mm", kU8, kS8, kS32, kBytes, 4},
    {"sdot", "+dotprod", kU8 | kS8, kS8 | kU4, kS32, kSignedBytes, 4, 1, 1, 1},
    {"vpmaddubsw8", "+avx2", kS8, kU4, kS32, kBytePairs, 4, 8, 11.5, 2},
    {"vpmaddubsw4", "+avx2", kU8, kS8, kS32, kBytePairs, 4, 4, 6.2, 2},
    {"vpmaddubsw2", "+avx2", kU8, kS8, kS32, kBytePairs, 4, 2, 3.6, 2},
    {"vpmaddubsw", "+avx2", kU8, kS8, kS32, kBytePairs, 4, 1, 2.15, 2},
    {"widened", "", kU8 | kS8, kS8 | kU4, kS32, kWidenedBytes, 4, 1, 3.2, 3},
    {"vdpbf16ps", "+avx512bf16", kBf16, kBf16, kF32, kBfloat16Pairs, 2},
    {"bfdot", "+bf16", kBf16, kBf16, kF32, kBfloat16Pairs, 2, 1, 1, 2},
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

std::optional<std::string_view> WideDotNamed(std::string_view name) {
  const DotInstruction* found = std::ranges::find(kDots, name, &DotInstruction::name);
  return found != std::end(kDots) && found->is_wide() ? std::optional(found->name) : std::nullopt;
}

const DotInstruction& PlainDot(std::span<const DotInstruction> dots, DType accumulator) {
  const auto found = std::ranges::find_if(dots, [&](const DotInstruction& dot) {
    return !dot.is_wide() && Has(dot.accumulator, accumulator);
  });
  HONE_CHECK(found != dots.end());
  return *found;
}

std::vector<DotInstruction> WideDots(std::span<const DotInstruction> dots,
                                     const Contraction& product, int headroom) {
  const DType left = product.left().stored.type();
  const Expr& stored = product.right().stored;
  const DType right = left == DType::kInt8 && IsNibble(stored) ? DType::kUint4 : stored.type();
  std::vector<DotInstruction> suited;
  for (const DotInstruction& dot : dots) {
    const bool prepares =
        dot.may_overflow() || (dot.expansion == kSignedBytes && left == DType::kUint8);
    if (!dot.is_wide() || !Has(dot.left, left) || !Has(dot.right, right) ||
        !Has(dot.accumulator, product.accumulator) ||
        (prepares && !product.has_constant_weight()) ||
        (dot.may_overflow() && dot.chain > headroom)) {
      continue;
    }
    // Those that depend on the weights' values compete, and with single pairs so does the next.
    if (!dot.may_overflow() && headroom > 1 && !suited.empty()) break;
    suited.push_back(dot);
    if (!dot.may_overflow()) break;
  }
  return suited;
}

double PeakOverFloat32(std::span<const DotInstruction> dots, DType left, DType right) {
  double best = 1;
  for (const DotInstruction& dot : dots) {
    if (!Has(dot.left, left) || !Has(dot.right, right)) continue;
    best = std::max(best, dot.terms() / dot.cost * PlainDot(dots, DType::kFloat32).cost);
  }
  return best;
}

}  // namespace hone
