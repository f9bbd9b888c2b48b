#pragma once

#include <optional>
#include <string>

#include "cli/flags/build_flags.h"
#include "costmodel/cost_model.h"

namespace hone {

// A table is a cache that holds a fixed sample of each subgraph's schedules, with real timings.
// Searches that are replayed on it can be compared quickly and without drift.
struct TableFlags {
  // The model in the file, or else the one that ships.
  absl::StatusOr<CostModel> Pretrained(const Backend& backend) const;

  std::string model;
  ModelFlags model_flags;
  DeviceFlags device;
  std::string table;
  std::vector<std::string> lessons;  // tables to train on
  std::string earlier;               // a cache of what was tuned before
  std::string pretrained;
  std::optional<absl::Duration> budget;
  std::optional<int64_t> size;
  std::optional<int64_t> subgraphs;
  std::optional<int64_t> seeds;
  bool json = false;
};

// The schedule that a build from this cache would take as tuned; empty if there is none.
absl::StatusOr<std::string> CachedAnswer(Cache& cache, const SearchKey& key);

absl::Status RecordTable(const TableFlags& flags);
// Fewer schedules of each subgraph, for a cost model to learn from.
absl::Status RecordLessons(const TableFlags& flags);
// Writes a pretrained model.
absl::Status TrainOnLessons(const TableFlags& flags);
// The regret of the search, subgraph by subgraph.
absl::Status ReplaySearch(const TableFlags& flags);

}  // namespace hone
