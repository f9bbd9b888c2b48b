// Both write one function for each step. runtime/gpu/driver.h lists its arguments.
#pragma once

#include <span>

#include "compiler/gpu/target.h"
#include "compiler/ir/ir_dump.h"
#include "compiler/loops/loop_ir.h"

namespace hone::gpu {

std::string EmitPtx(const LoopKernel& kernel, std::span<const std::string> symbols,
                    const Target& target, const IrDump& dump);
std::string EmitOpenCl(const LoopKernel& kernel, std::span<const std::string> symbols);

// Whether every partial sum of the index fits in 32 bits, which a GPU is far quicker with.
inline bool FitsInt32(const Index& index) {
  double most = std::abs(static_cast<double>(index.offset()));
  for (const auto& [factor, atom] : index.terms()) {
    most += std::abs(static_cast<double>(factor)) *
            static_cast<double>(std::max({-atom->range.min, atom->range.max, int64_t{1}}));
  }
  return most <= INT32_MAX;
}

inline bool FitsInt32(const Atom& atom) {
  return atom.range.min >= -INT32_MAX && atom.range.max <= INT32_MAX && FitsInt32(atom.left) &&
         FitsInt32(atom.right);
}

inline int SizeCount(const LoopKernel& kernel) {
  return kernel.sizes.empty() ? 0 : kernel.sizes.back() + 1;
}

}  // namespace hone::gpu
