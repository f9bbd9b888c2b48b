#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/refusal.h"
#include "compiler/onnx/shapes/bounds.h"
#include "compiler/onnx/shapes/input_sizes.h"

namespace hone::onnx {

// For a valid model that Hone can compile only once these sizes are fixed.
[[noreturn]] void RefuseRanges(std::set<int> ids, std::initializer_list<Phrase> phrases);
// The same for those that `size` depends on.
[[noreturn]] void RefuseRangeOf(const Index& size, std::initializer_list<Phrase> phrases);

// The value of a size that an operator cannot take as a range.
int64_t Fixed(const Index& size);

// The run-time sizes of one import: what holds for all their values, and what its nodes require of
// them. The inputs' sizes come first. The *late* ones are set by blocks, during a run.
class Sizes {
 public:
  // Both must outlive the object, which keeps the graph's sizes and requirements.
  Sizes(InputSizes& inputs, Graph& graph);

  InputSizes& inputs() const { return inputs_; }
  bool empty() const { return graph_.sizes.empty(); }

  Index AddLate(NamedSize size);
  // The first block that has all the index's sizes.
  BlockId BlockOf(const Index& index) const;
  bool IsLate(const Index& index) const { return BlockOf(index) > 0; }

  // The name of an input's size, if the extent is exactly that, and otherwise "".
  std::string NameOf(const Index& extent) const;

  Range Bounds(const Index& index) { return bounds_.Of(index); }
  BoundsFinder& bounds() { return bounds_; }
  Index Min(const Index& a, const Index& b);
  Index Max(const Index& a, const Index& b);
  // 1 or 0.
  Index IsPositive(const Index& a) { return Min(Max(a, 0), 1); }
  Index IsZero(const Index& a) { return 1 - IsPositive(a) - IsPositive(-a); }

  // These refuse what can never hold, and leave to each run what holds only for some sizes. The
  // phrases say what is wrong otherwise. `Agree` gives the simpler of the two.
  template <typename... Phrases>
  void AtLeast(const Index& value, const Index& least, const Phrases&... phrases) {
    if (!IsAtLeast(value, least)) RequireAtLeast(value, least, Join({phrases...}));
  }
  template <typename... Phrases>
  Index Agree(const Index& a, const Index& b, const Phrases&... phrases) {
    return a == b ? a : RequireEqual(a, b, Join({phrases...}));
  }
  template <typename... Phrases>
  Shape AgreeShapes(Shape a, const Shape& b, const Phrases&... phrases) {
    Require(a.size() == b.size(), phrases...);
    for (size_t axis = 0; axis < a.size(); ++axis) a[axis] = Agree(a[axis], b[axis], phrases...);
    return a;
  }

  // Makes each run check that the condition is not negative, and takes the message as it is.
  void Check(const Index& condition, std::string message);

  // That an extent broadcasts to a constant: it is 1, or equal to it.
  void AllowStretch(const Index& extent, int64_t length, const std::string& problem);
  bool MayStretch(const Index& extent) const { return stretched_.contains(extent.hash()); }

  // What the messages of requirements start with from now on. Gives the earlier one.
  std::string SetPlace(std::string place) { return std::exchange(place_, std::move(place)); }
  const std::string& place() const { return place_; }

  // The block that stages and requirements now go to.
  BlockId block() const { return block_; }
  void set_block(BlockId block) { block_ = block; }

  // Puts the sizes' names into a message.
  std::string WithNames(std::string_view text) const;

  // Leaves the graph with the requirements that may fail, each in the first block that can check
  // it.
  void Finish();

 private:
  bool IsAtLeast(const Index& value, const Index& least);
  void RequireAtLeast(const Index& value, const Index& least, const std::string& problem);
  Index RequireEqual(const Index& a, const Index& b, const std::string& problem);
  void ImproveGuess(const Index& zero);

  InputSizes& inputs_;
  Graph& graph_;
  BoundsFinder bounds_;
  std::string place_;
  BlockId block_ = 0;
  std::set<uint64_t> stretched_;  // hashes of extents
};

}  // namespace hone::onnx
