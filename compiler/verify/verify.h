#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cpu/target.h"
#include "compiler/ir/graph.h"

namespace hone {

// The seed of the reference's random operators.
constexpr int kReferenceSeed = 1;

// How far a tensor is from the reference's.
struct Difference {
  std::string name;
  // Relative L2, with or without the outliers, whichever is larger. Infinite if the sizes differ,
  // integers differ at all, or a NaN or an infinity has no counterpart.
  double error = 0;
  bool is_within_tolerance = true;
};

// Half types are allowed one rounding, whatever the tolerance. Quantised bytes count as floats.
Difference Compare(std::string name, DType type, const Bytes& actual, const Bytes& expected,
                   double tolerance, bool bytes_are_quantized = false);

// The same plausible elements every time: floats are normal, indices are within what they index,
// and other integers are mostly 1, as in a mask.
Bytes GenerateInput(const Graph& graph, int input);

// How a library was built, so that parts of its model can be built the same way.
struct Recipe {
  Target target;
  int threads = 1;
  std::map<std::string, std::string> schedules;  // by SubgraphKey
};

struct Verification {
  std::vector<Difference> outputs;
  // If any output is beyond the tolerance: the first tensor on the way to it that is too.
  std::optional<Difference> first_divergence;
  double tolerance = 0;  // as given, or more for a model that quantises
};

// Compares a library's `outputs` with those of the unoptimised graph in exact arithmetic. A library
// shows nothing but its outputs, so an earlier divergence is found by building ever shorter parts
// of the graph by its recipe. Without a recipe, only outputs are named.
absl::StatusOr<Verification> Verify(const Graph& graph, std::span<const Bytes> inputs,
                                    std::span<const Bytes> outputs, const Recipe* recipe,
                                    double tolerance);

}  // namespace hone
