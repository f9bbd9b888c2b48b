#pragma once

#include <cstdint>

// What a model may ask of the importer. docs/operators.md lists these.
namespace hone::onnx {

// Fuzzing reaches the limits on work sooner, and so tries more inputs.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr int64_t kWorkDivisor = 500;
#else
constexpr int64_t kWorkDivisor = 1;
#endif

constexpr int64_t kNewestOpset = 29;
// In the file, and again once loops are unrolled and functions inlined.
constexpr int64_t kMaxNodes = 250'000 / kWorkDivisor;
constexpr int64_t kMaxStages = 1'000'000 / kWorkDivisor;
// Of attributes, constants and uses of names: each takes more memory than its bytes in the file.
constexpr int64_t kMaxEntries = 16 * kMaxNodes;
constexpr int64_t kMaxRank = 16;
constexpr int64_t kMaxSizes = 20'000 / kWorkDivisor;  // of those that a run sets
// Of graphs within nodes, and of calls to functions.
constexpr int kMaxNesting = 32;
constexpr int64_t kMaxTensorBytes = int64_t{32} << 30;
// Of a tensor whose size each run chooses, and so of any extent.
constexpr int64_t kMaxElements = kMaxTensorBytes;
// A constant number of rounds up to this is unrolled, and the rounds can then fuse and fold.
constexpr int64_t kMaxUnrolledRounds = 16;
// Of a stride, a kernel, a pad and the like, so that the product of two cannot overflow.
constexpr int64_t kMaxStep = int64_t{1} << 24;
// Steps spent on the values that decide shapes, such as elements computed and tables filled.
constexpr int64_t kMaxShapeWork = (int64_t{1} << 25) / kWorkDivisor;
// Of a formula of run-time sizes: its values, and the sizes and operations in it.
constexpr int64_t kMaxFormulaValue = int64_t{1} << 44;
constexpr int kMaxFormulaAtoms = 200;

}  // namespace hone::onnx
