#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/tensor.h"

namespace hone {

// The plain meaning of tensor expressions: the oracle for compiled code, and the way to fold small
// constants. It computes a stage only when asked, and sums floats in double precision.
// A failed CheckIndex is OutOfRange; an unguarded load out of bounds is Internal.
class Interpreter {
 public:
  // `tensors` (a graph's or a subgraph's) must outlive the interpreter, and may grow meanwhile.
  explicit Interpreter(const std::vector<Tensor>& tensors) : tensors_(tensors) {}

  // Gives the elements of an input, or of a constant without data.
  void Bind(TensorId id, Bytes data);

  // All elements of a tensor. FailedPrecondition if it depends on something unbound.
  absl::StatusOr<Bytes> Evaluate(TensorId id);

  // One element by row-major position. Computes only what it needs of maps and reductions.
  absl::StatusOr<Scalar> EvaluateElement(TensorId id, int64_t position);

 private:
  class Evaluator;
  struct Slot {
    Bytes data;
    bool complete = false;
    std::vector<bool> known;  // by element, until complete
  };

  Scalar Element(TensorId id, int64_t position);
  void Complete(TensorId id);
  Scalar ComputeRegular(const Tensor& tensor, int64_t position);
  Scalar ComputeForest(const Tensor& tensor, int64_t position);
  void ComputeScan(const Tensor& tensor, char* out);
  void ComputeSort(const Tensor& tensor, char* out);
  void ComputeScatter(const Tensor& tensor, char* out);
  absl::Status TakeStatus();

  const std::vector<Tensor>& tensors_;
  std::vector<Slot> slots_;
  absl::Status status_;
};

}  // namespace hone
