#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "compiler/ir/shape.h"
#include "runtime/program.h"

namespace hone {

// Compiles expressions of the sizes into the runtime's formulas. PlaceOf returns the index of the
// expression's result among a run's values, where the sizes come first.
class Formulas {
 public:
  explicit Formulas(int64_t sizes) : sizes_(sizes) {}

  int64_t PlaceOf(const Index& index);
  // Copies the results to consecutive values, so that they form an array, and returns the first.
  int64_t PlaceOf(const Indices& indices);

  const std::vector<HoneFormula>& steps() const { return steps_; }

 private:
  int64_t Step(int64_t operation, int64_t left, int64_t right);
  int64_t PlaceOf(const Atom& atom);

  int64_t sizes_;
  std::vector<HoneFormula> steps_;
  std::map<std::tuple<int64_t, int64_t, int64_t>, int64_t> known_;
};

}  // namespace hone
