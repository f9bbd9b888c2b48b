// The PTX that Hone's kernels use, decoded for an interpreter that runs a warp at a time. Anything
// else, such as local memory or a call, is refused.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace hone::emulator {

inline constexpr int kWarp = 32;
inline constexpr uint32_t kAllLanes = ~0U;

// Of a kernel's text or of its run.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Integers are extended by their type, and floats are their bits.
using Lanes = std::array<uint64_t, kWarp>;

struct Type {
  char kind = 'b';  // as in .b32, .s32, .u32, .f32, or 'p' for .pred
  int bits = 32;
};

// A register, or a constant in one.
struct Operand {
  int place = -1;  // in words of a warp's register file
  bool is_wide = false;
  Type type;
  int64_t offset = 0;  // of an address
};

using Arithmetic = std::function<void(Lanes& result, const Lanes* sources)>;

enum class Action : uint8_t {
  kArithmetic,
  kFma,
  kUnpack,
  kLoad,
  kStore,
  kExchange,
  kCopyAsync,
  kCommit,
  kAwait,
  kBranch,
  kExit,
  // From here on, all the lanes of a warp must come together.
  kBarrier,
  kShuffle,
  kLoadMatrices,
  kMma,
};

struct Instruction {
  Action action = Action::kArithmetic;
  std::string text;
  std::vector<std::string> words;  // of the opcode
  Type type;
  bool is_shared = false;
  Operand guard;
  bool is_negated = false;
  std::vector<Operand> results;
  std::vector<Operand> sources;  // an address comes first
  Arithmetic arithmetic;
  size_t target = 0;  // of a branch

  bool Has(const char* word) const;
};

struct Kernel {
  std::string name;
  int most_threads = 1024;
  int64_t most_shared_bytes = 48 << 10;
  std::vector<Instruction> instructions;
  int words = 0;  // of the register file
  std::vector<std::pair<Operand, uint64_t>> constants;
  std::vector<Operand> parameters;
  Operand thread;
  Operand block;
};

struct Module {
  int sm = 0;
  std::map<std::string, Kernel> kernels;
};

Module Parse(const std::string& ptx);

// Also sets the types of the sources that do not have the instruction's.
Arithmetic ArithmeticOf(Instruction& instruction, const std::vector<Type>& types);

}  // namespace hone::emulator
