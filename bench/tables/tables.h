#pragma once

#include <optional>
#include <string>

#include "cli/build_flags.h"

namespace hone {

// A table is a cache that holds a fixed sample of each subgraph's schedules, with real timings.
// Searches that are replayed on it can be compared quickly and without drift.
struct TableFlags {
  std::string model;
  ShapeFlags shapes;
  DeviceFlags device;
  std::string table;
  std::string earlier;  // another table or cache, which stands for what was tuned before
  std::optional<int64_t> size;
  std::optional<int64_t> subgraphs;
  std::optional<int64_t> seeds;
  bool keep_default = false;
};

absl::Status RecordTable(const TableFlags& flags);
// The regret of the search, subgraph by subgraph.
absl::Status ReplaySearch(const TableFlags& flags);
// The budget by expected gain, against an even split.
absl::Status ReplayAllocation(const TableFlags& flags);

}  // namespace hone
