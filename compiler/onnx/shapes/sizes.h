#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {

// Adds the ids of the sizes that an index, or the extent of one of its variables, depends on.
void CollectSizes(const Index& index, std::set<int>& ids);

// For a valid model that Hone can compile only once these sizes are fixed.
[[noreturn]] void RefuseRanges(std::set<int> ids, std::initializer_list<Phrase> phrases);
// The same for those that `size` depends on.
[[noreturn]] void RefuseRangeOf(const Index& size, std::initializer_list<Phrase> phrases);

// The value of a size that an operator cannot take as a range.
int64_t Fixed(const Index& size);

// The model's run-time sizes: what holds for all their values, and what its nodes require of them.
class Sizes {
 public:
  // Thrown when a node shows that one size is a formula of the others, such as a mask's length
  // that is past plus new tokens. The import starts again with that formula in its place.
  struct Eliminated : std::exception {};

  // A range of one value gives that constant. A size that the file does not name has no --dim.
  Index Add(NamedSize size, bool is_named_in_file);
  bool empty() const { return sizes_.empty(); }
  // The size's name, if the extent is exactly a size, and otherwise "".
  std::string NameOf(const Index& extent) const;
  // An input's extent as its readers should see it.
  Index Resolved(const Index& extent) const;

  // Tighter than Index::range(), since it tries every value where there are few.
  Range Bounds(const Index& index);
  Index Min(const Index& a, const Index& b);
  Index Max(const Index& a, const Index& b);
  // Calls `visit` with all values of these sizes, unless they are too many. Says whether it did.
  bool ForEachValue(const std::set<int>& ids,
                    const std::function<void(std::span<const int64_t>)>& visit);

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

  // What the messages of requirements start with from now on. Gives the earlier one.
  std::string SetPlace(std::string place) { return std::exchange(place_, std::move(place)); }
  // Puts the sizes' names into the message, and says which to bind.
  void Explain(Refusal& refusal) const;
  void AddTo(Graph& graph) const;

 private:
  bool IsAtLeast(const Index& value, const Index& least);
  Range BoundsByTrial(const Index& index);
  void RequireAtLeast(const Index& value, const Index& least, const std::string& problem);
  Index RequireEqual(const Index& a, const Index& b, const std::string& problem);
  // Whether `zero` could be solved for one of its sizes.
  bool Eliminate(const Index& zero);
  std::string WithNames(std::string_view text) const;

  std::vector<NamedSize> sizes_;
  std::vector<bool> is_named_in_file_;
  std::map<int, Index> solutions_;
  std::vector<Requirement> requirements_;
  size_t lasting_requirements_ = 0;  // those behind the solutions, which come first
  std::string place_;
  std::unordered_map<uint64_t, Range> bounds_;
  int64_t trials_ = 0;
};

}  // namespace hone::onnx
