#pragma once

#include <span>

#include "absl/status/status.h"
#include "base/sqlite/sqlite.h"

namespace hone {

// The first step creates schema version 2, and each later one raises the version by 1. Add steps;
// never change one.
std::span<const char* const> CacheMigrations();
inline int SchemaVersionAfter(std::span<const char* const> migrations) {
  return static_cast<int>(migrations.size()) + 1;
}

// Runs the steps that the file lacks, all or none. Writes nothing to a file that is damaged,
// foreign or newer.
absl::Status PrepareCache(Database& database, std::span<const char* const> migrations);

inline constexpr char kSearchesJoinedSql[] =
    " FROM searches JOIN subgraphs ON subgraphs.id = subgraph"
    " JOIN device_classes ON device_classes.id = device_class ";

// SQL for the id of the trial that a build uses, given a row of `searches`; NULL if all failed.
inline constexpr char kBestTrialSql[] = R"(coalesce(
    (SELECT id FROM trials WHERE search = searches.id AND schedule = searches.chosen AND outcome = 1),
    (SELECT id FROM trials WHERE search = searches.id AND outcome = 1 ORDER BY seconds, id LIMIT 1)))";

}  // namespace hone
