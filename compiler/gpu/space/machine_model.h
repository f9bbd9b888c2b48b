#pragma once

#include "compiler/gpu/schedule/nest.h"

namespace hone::gpu {

// What a launch has to do at its subgraph's point, whatever its schedule.
struct Demand {
  Demand(const Nest& nest, const Launch& launch);

  double elements = 1;
  double terms = 1;  // of each row or element, with those of the fused stages
  double rows = 1;   // of teams
  double product_rows = 1;
  double columns = 1;
  double batch = 1;
  double head = 0;          // attention's inner depth
  double term_work = 0;     // instructions for a term
  double element_work = 0;  // for an element's value
  double left_work = 0;     // to fetch an element of each side
  double right_work = 0;
  double element_bytes = 4;  // of a side
  double unique_bytes = 0;   // that are read or written
  double passes = 1;         // over a row
  // Bytes in the sectors that a term's loads touch, if neighbouring threads have neighbouring
  // elements, and if they have neighbouring terms.
  double bytes_across = 0;
  double bytes_along = 0;
};

// In cycles of one multiprocessor.
struct Estimate {
  Footprint footprint;
  double blocks = 1;
  double resident = 1;  // blocks at a time on a multiprocessor
  // Of one block.
  double arithmetic = 0;
  double traffic = 0;
  double latency = 0;
  double cycles = 0;  // of all, with the second launch of a split
};

Estimate EstimateOf(const Demand& demand, const StageSchedule& schedule, const Footprint& footprint,
                    const Target& target);

}  // namespace hone::gpu
