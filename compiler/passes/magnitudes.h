#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/graph.h"

namespace hone {

// What the graph alone says of a value's absolute size.
struct Magnitude {
  double least = 0;  // a bound
  double scale = 1;  // as constants and divisions enlarge it; unknown data count as 1
  bool is_nonnegative = false;
  bool is_bounded = false;  // the scale is a true bound
};

// Magnitudes of the expressions in a graph, which must outlive the object.
class Magnitudes {
 public:
  explicit Magnitudes(const Graph& graph);

  // An accumulator counts as unknown data.
  Magnitude Of(const Expr& expr);
  // The stage's value, written so that it shows whether the accumulator can be negative.
  Expr ValueOf(const Tensor& stage);

 private:
  Magnitude OfTensor(TensorId id);
  Magnitude OfNode(const ExprNode& node);
  bool IsLessItsMaximum(const Expr& expr) const;

  const Graph& graph_;
  std::vector<std::optional<Magnitude>> tensors_;
  absl::flat_hash_map<uint64_t, Magnitude> nodes_;  // by hash
};

// If the stage is the divisor of a softmax, a sum of c * exp(x - max(x)), its least value: c.
std::optional<double> LeastOfSoftmaxSum(const Graph& graph, const Tensor& stage);

}  // namespace hone
