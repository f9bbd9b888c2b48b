#pragma once

#include <vector>

#include "compiler/kernel/stage_facts.h"

namespace hone {

// A run of register tiles along one axis that share their code. Borders and tails are runs of
// their own, so within each, guards fold away and the width is known.
struct Segment {
  int64_t begin;  // in register tiles
  int64_t end;
  int64_t width;  // elements in each
};

// By axis, for register tiles of these widths.
std::vector<std::vector<Segment>> SegmentsOf(const StageFacts& facts,
                                             const std::vector<int64_t>& widths);

}  // namespace hone
