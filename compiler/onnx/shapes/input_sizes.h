#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"

namespace hone::onnx {

// The size, if the index is just one.
const Atom* ExactSize(const Index& index);

// The run-time sizes of a model's inputs, and what imports have found out about them: that one is a
// formula of the others, as a mask's length is past plus new tokens, or that one may be 0. An
// import that finds anything starts again, so that all its nodes see the simpler shapes.
class InputSizes {
 public:
  struct Entry {
    std::string file_name;  // empty if the file gives none
    std::string axis_name;  // "INPUT:AXIS"
    Range range;
    std::vector<int64_t> typical;
    bool may_become_empty = false;  // its least value is only the default
    bool is_kept = false;  // by a state that grows, so it is the other sizes that follow from it
  };

  // A range of one value gives that constant.
  Index Add(Entry entry);
  int count() const { return static_cast<int>(entries_.size()); }
  const Entry& operator[](int id) const { return entries_[id]; }

  // An input's extent, as its port has it and as its readers should see it.
  Index OfPort(const Index& extent) const;
  Index Solved(const Index& index) const;

  // Solves `zero` for one of its sizes, if it can. `message` is for a run that breaks the equation.
  // From within a branch, that takes two sizes which the file names alike.
  void Equate(const Index& zero, const std::string& message, bool is_in_branch);
  void AllowEmpty(const Index& extent);
  // The same for the length of a state that grows.
  void Keep(const Index& extent);

  // Whether anything was found since the last call.
  bool TakeNews() { return std::exchange(has_news_, false); }

  // By id. The first size with a name in the file gets it, and one that no port has gets none.
  std::vector<NamedSize> Sizes() const;
  // That the sizes which have a formula, and yet are in a port, equal it.
  std::vector<Requirement> Requirements() const;

 private:
  struct Solution {
    Index value;
    std::string message;
  };

  Index SizeOf(int id) const { return Index::Size(id, entries_[id].range); }
  bool IsReplaced(int id) const;
  std::optional<Index> SolveFor(const Index::Term& term, const Index& zero) const;

  std::vector<Entry> entries_;
  std::map<int, Solution> solutions_;  // in sizes that have none
  bool has_news_ = false;
};

}  // namespace hone::onnx
