#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/ir/index/index_text.h"
#include "compiler/ir/index/shape.h"
#include "compiler/ir/tensor.h"
#include "hone/v1/plan.pb.h"
#include "runtime/program.h"

namespace hone {

// Compiles expressions of a plan's sizes into the runtime's formulas. Each function returns the
// index of its result among a run's values, where the sizes come first. A formula belongs to the
// first block that has all its sizes.
class Formulas {
 public:
  explicit Formulas(const v1::Plan& plan);

  // Plans that are built come from this compiler, so their formulas parse.
  Index Parse(const std::string& formula) const;
  Shape ParseShape(const std::string& extents) const;
  Shape ShapeOf(const v1::Plan::Port& port) const;
  Index SizeOf(int id) const { return Index::Size(id, ranges_.at(id)); }

  int64_t PlaceOf(const Index& index);
  // Copies the results to consecutive values, so that they form an array, and returns the first.
  int64_t PlaceOf(const Indices& indices);
  // A step on two values.
  int64_t Step(int64_t operation, int64_t left, int64_t right);

  int64_t count() const { return std::ssize(values_); }
  BlockId BlockOf(int64_t value) const { return values_[value].block; }
  // An upper bound of a value that is a sum or maximum of indices.
  int64_t MostOf(int64_t value) const { return values_[value].most; }
  const std::vector<HoneFormula>& StepsOf(BlockId block) const { return steps_[block]; }

 private:
  struct Value {
    BlockId block = 0;
    int64_t most = INT64_MAX;
    bool is_constant = false;  // and so equal to `most`
  };

  int64_t Append(int64_t operation, int64_t left, int64_t right);
  int64_t PlaceOf(const Atom& atom);

  SizeRanges ranges_;
  std::vector<Value> values_;
  std::vector<std::vector<HoneFormula>> steps_;  // by block
  std::map<std::tuple<int64_t, int64_t, int64_t>, int64_t> known_;
};

}  // namespace hone
