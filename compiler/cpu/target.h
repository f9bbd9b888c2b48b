#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/cpu/dot_instructions.h"
#include "compiler/cpu/machine_costs.h"

namespace hone {

// Strided vectors that start at this many neighbouring elements are loaded as one block.
inline constexpr int kTransposedRows = 4;

// Up to this stride in either direction, a vector is picked from whole vectors.
inline constexpr int64_t kMaxShuffledStride = 4;

inline constexpr int64_t kCacheLineBytes = 64;

enum class Architecture : uint8_t { kX86, kAarch64 };

// All that schedules and lowering know about a CPU. targets.h makes these.
struct Target {
  std::string name;  // as given to --target; for "host", what that resolved to
  Architecture architecture = Architecture::kX86;
  std::string llvm_triple;
  std::string llvm_cpu;       // only tunes: it never enables an instruction
  std::string llvm_features;  // "+avx2,+fma": the extensions that any code may use
  // Those for dot instructions. A library needs them only if it has such a product.
  std::vector<std::string> dot_features;

  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  bool has_masked_memory = false;
  // Intel's cores take over 100 cycles to multiply a subnormal. AMD's and Arm's barely slow down.
  bool has_slow_subnormals = false;

  // Of one core, but for the shared level 3. Typical sizes where the CPU is not this one.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 16 << 20;

  std::vector<DotInstruction> dots;  // best first
  MachineCosts costs;
};

inline bool HasFeature(const Target& target, const std::string& feature) {
  return (target.llvm_features + ",").find(feature + ",") != std::string::npos;
}

}  // namespace hone
