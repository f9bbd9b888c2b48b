#pragma once

#include <vector>

#include "compiler/cpu/schedule/schedule.h"

namespace hone {

// What a scheduled stage will do, worked out without lowering it. Counts cover the whole stage,
// with the work that tails and halos add.
struct StageEstimate {
  StageSchedule schedule;
  double cycles = 0;             // predicted for one core, by a simple machine model
  double vector_operations = 0;  // arithmetic instructions
  double memory_operations = 0;  // load and store instructions
  double lane_use = 1;           // share of vector lanes that hold real elements
  double recompute = 1;          // elements computed over elements needed
  double accumulators = 0;       // independent results in a register tile
  double registers = 0;          // vector registers live in the innermost loop
  double dot_depth = 1;          // terms that one instruction adds to a lane
  double inner_trips = 1;        // passes of the reduction loops for each register tile
  double code_size = 0;          // instructions, roughly
  double reused_bytes = 0;       // what consecutive register tiles share, and should stay in L1
  double streamed_bytes = 0;     // what one sweep of register tiles reads, and should stay in L2
  double tile_bytes = 0;         // all that a cache tile touches
  double far_bytes = 0;          // traffic from beyond L2
  double work_items = 1;         // of the step that the stage runs in
  double balance = 1;            // mean over greatest load of the threads in that step
};

struct Estimate {
  double cycles = 0;         // predicted wall-clock cycles, with threads
  double multiply_adds = 0;  // that the algorithm really performs
  double weight_bytes = 0;   // after packing and transforms
  bool has_forest = false;
  std::vector<StageEstimate> stages;  // those that run, so none that is inlined
};

}  // namespace hone
