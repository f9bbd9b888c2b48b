#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/ir/subgraph.h"

namespace hone {

// An instruction's position in its step.
using ValueId = int;
inline constexpr ValueId kNoValue = -1;

// The variables that stand for a vector's lane and for the work item. On a GPU they are the thread
// and its block, and each thread computes scalars.
inline constexpr int kLaneVariable = 0;
inline constexpr int kWorkItemVariable = 1;

enum class Action : uint8_t {
  kConstant,
  kIndex,        // `index` as an int64
  kHolds,        // index >= 0
  kCompute,      // `op` on the operands
  kDot,          // the step `dot`, on operands with several elements for each lane of the result
  kReduceLanes,  // the lanes of the operand, combined by `op`
  kCheckIndex,   // as Op::kCheckIndex, with the extent in `index`
  kLoad,         // from buffer `slot`, at element index + offset
  kStore,        // the operand, likewise
  kPrefetch,     // likewise
  kRequire,      // reports unsuitable data unless the scalar operand is true
  kRead,         // the accumulator `slot`
  kWrite,        // the operand, likewise
  kSort,         // hone_argsort, of `limit` keys in buffer `source`, to buffer `slot` at `index`
  kStrand,       // starts the work for the next kStore; strands of one `slot` may be interleaved
  kLet,          // sets variable `slot` to `index`, or on a CPU to its operand if it has one
  kFor,          // repeats up to its kEnd, with variable `slot` from `index` to below `limit`
  kElse,         // in a kFor of one pass with a predicate: what runs where that is false, seldom
  kEnd,
  // Only on a GPU.
  kBarrier,        // of the block
  kShuffle,        // the operand, in the thread whose number differs in the bits of `source`
  kCopyAsync,      // 16 bytes from buffer `source` at `limit` to `slot` at `index`, or else zeros
  kCommitCopies,   // closes a group of the thread's copies
  kAwaitCopies,    // until at most `source` groups are under way
  kLoadMatrices,   // ldmatrix.x4, with this thread's row in buffer `slot` at `index`
  kMatrixProduct,  // mma: four sums, then fragments of both sides, of the type of `constant`
  kPart,           // number `source` of the four results of the operand, one of those two
};

// `a` has the terms of one lane, and `b` those of all lanes. Products are summed lane by lane.
enum class DotStep : uint8_t {
  kAddProducts,   // sum, a, b: of four bytes into an int32, or two bfloat16 into a float32
  kPairProducts,  // a, b: of two bytes into an int16, which must not overflow
  kAddPairs,      // sum, pairs: two int16 into an int32
  kPairsFit,      // risk, a...: whether the int8 `risk` is 0, and not -1, or no byte is above 127
};

// Whether it sets a variable or starts or ends a loop, after which an equal index may mean another
// element.
constexpr bool ChangesScope(Action action) {
  return action == Action::kLet || action == Action::kFor || action == Action::kElse ||
         action == Action::kEnd;
}

// An instruction with several lanes repeats a scalar operand in each.
struct Instruction {
  Action action = Action::kConstant;
  Op op = Op::kConstant;
  DotStep dot = DotStep::kAddProducts;
  DType type = DType::kFloat32;
  int lanes = 1;
  // Loads, stores and checks leave alone the lanes from `active` on, and where `predicate` is
  // false. A kFor is skipped where it is false.
  int active = 1;
  ValueId predicate = kNoValue;
  ValueId offset = kNoValue;
  // Keeps LLVM from hoisting a kLoad, or from promoting the accumulator of a kRead or kWrite to a
  // register. Either would make a register tile that just fits spill.
  bool in_place = false;
  std::vector<ValueId> operands;
  Scalar constant;
  int slot = -1;
  int source = -1;
  Index index;
  Index limit;
};

struct LoopBuffer {
  static constexpr int kThreadScratch = -1;  // on a GPU, a block's shared memory

  int argument = kThreadScratch;  // its place among the buffers that a step receives
  Index byte_offset;
  Range elements;
};

// A parallel loop, with the body of one work item.
struct LoopStep {
  Index work_items = 1;
  std::vector<Instruction> instructions;
  int threads = 0;  // of a GPU's block
  int64_t shared_bytes = 0;
};

// A scheduled subgraph as explicit loops over vectors.
struct LoopKernel {
  std::vector<LoopBuffer> buffers;
  std::vector<LoopStep> steps;
  std::vector<Subgraph> prepared;
  std::vector<bool> reads_operand;
  Index shared_scratch_bytes;
  Index thread_scratch_bytes;
  std::vector<int> sizes;  // the ids of those that it uses
  int sizes_argument = 0;
  bool may_flush_subnormals = false;
  std::set<std::string> features;  // of the device, that its dot instructions need
};

std::string ToText(const LoopKernel& kernel);

}  // namespace hone
