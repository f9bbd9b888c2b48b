#pragma once

#include <vector>

#include "compiler/cpu/schedule/stage_facts.h"

namespace hone {

// A run of register tiles along one axis that share their code. Borders and tails are runs of
// their own, so within each, guards fold away and the width is known.
struct Segment {
  Index begin;  // in register tiles
  Index end;
  int64_t width;  // elements in each piece
  // The tail of a run-time extent is cut into pieces, side by side after some elements.
  Index pieces = 1;
  Index skipped;
  bool is_masked = false;  // the last vector of a piece may reach past the extent
  Indices holding;         // conditions of guards that hold throughout, though ranges cannot tell
};

// By axis. With `exact_tails`, each length that a run-time tail may have gets code of its own.
std::vector<std::vector<Segment>> SegmentsOf(const StageFacts& facts, const StageSchedule& schedule,
                                             bool exact_tails);

// The segments that would run at the subgraph's point, over all axes.
int64_t CopiesOfBody(const StageFacts& facts, const std::vector<int64_t>& widths);

}  // namespace hone
