#pragma once

namespace hone {

// The constants of the machine model, in cycles unless they say otherwise. These values suit a core
// of the last ten years; a microarchitecture's row in targets.cc overrides those measured for it.
// bench/machine_model checks and fits them.
struct MachineCosts {
  double arithmetic_per_cycle = 2;  // vector instructions
  double loads_per_cycle = 2;
  double instructions_per_cycle = 4.5;
  double port_conflict = 0.06;  // for each load or store, even if other units are busier
  double accumulate_latency = 4;
  double loop_entry = 6;
  double instruction_fetch = 1;   // the first time that a thread runs one
  double sequential_element = 4;  // of a scan, sort or scatter

  double l1_ways = 7;       // that one operand can use: of 8, one goes to the other operand
  double l1_share = 0.6;    // of the cache that one loop's data can count on
  double l2_share = 0.65;   // likewise
  double l2_byte = 0.0015;  // what arithmetic does not hide
  double l3_byte = 0.05;
  double memory_byte = 0.17;
  double remote_byte = 0.1;  // more, for what another core has written
  // Added to each contiguous run: it wastes part of a line, and the prefetcher starts late.
  double run_start_bytes = 192;
  // Of the shorter of arithmetic and traffic, the share that the longer does not hide.
  double l3_exposed = 0.5;
  double memory_exposed = 0.6;
  double prefetched_exposed = 0.2;

  double pack_vector = 1.5;
  double pack_strided_vector = 4;
  double work_item = 40;  // for each of its stages
  double parallel_step = 2000;
};

}  // namespace hone
