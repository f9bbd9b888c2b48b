#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "compiler/ir/graph.h"

namespace hone {

using SizeValues = std::vector<int64_t>;  // by id

// Finds values of a graph's sizes with which a run reaches a block.
class PointSolver {
 public:
  PointSolver(const Graph& graph, BlockId block);

  // Gives the sizes from this block on their likely values. A generous guess makes those that only
  // data decide several times as large.
  void Guess(SizeValues& values, BlockId from, bool is_generous = false) const;

  std::vector<const Requirement*> Unmet(const SizeValues& values) const;

  // A point near this one that meets the requirements. The inputs' sizes move only if the block
  // starts a body. `floor` is where to retreat to if small moves do not help.
  std::optional<SizeValues> Mend(SizeValues values, const SizeValues& floor) const;

 private:
  void Derive(SizeValues& values, int after) const;
  void AddFreeSizes(const Index& index, std::set<int>& ids) const;
  void Nudge(SizeValues& values, int id, int64_t reach) const;
  void NudgeAll(SizeValues& values) const;

  struct Constraint {
    const Requirement* requirement;
    std::set<int> free_sizes;  // that it depends on, also through the sizes that follow from them
  };

  const Graph& graph_;
  BlockId block_;
  std::vector<Constraint> constraints_;
};

}  // namespace hone
