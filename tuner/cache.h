#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/subgraph.h"
#include "hone/v1/trial.pb.h"
#include "tuner/sqlite.h"

namespace hone {

// What timings belong to: a subgraph, a device class and a version of the code generator.
struct SearchKey {
  static SearchKey For(const Subgraph& subgraph, const v1::Device& device);

  std::string subgraph;      // canonical text
  std::string subgraph_key;  // its hash
  std::string family;        // the same for subgraphs whose schedules may carry over
  std::string extents;       // of all stages, to tell how near two of a family are
  v1::DeviceClass device_class;
  std::string codegen_version;
};

// All that is known under one key.
struct SearchState {
  std::vector<v1::Trial> trials;  // oldest first, one for each schedule
  std::string chosen;  // the winner inside a whole model; empty if a faster trial came since
  bool ended = false;  // the last search was neither killed nor interrupted
};

// The trials of some other key, to learn from.
struct PastSearch {
  std::string subgraph;
  v1::DeviceClass device_class;
  std::vector<v1::Trial> trials;
};

// Every trial ever made, in one SQLite file that processes may share. Thread-safe. What a call has
// stored is on disk when it returns.
class Cache {
 public:
  // Creates or upgrades the file. One that is damaged, foreign or from a newer Hone is an error,
  // and stays as it is. The file's user_version is the cache's; other tables may live beside its.
  static absl::StatusOr<Cache> Open(const std::filesystem::path& path);

  absl::StatusOr<SearchState> Load(const SearchKey& key);

  // Stores the anchor and the trials, scaled so that the anchor keeps the time that it has here. A
  // stored trial gives way only to a failure, or if it was noisy. Gives what it stored.
  absl::StatusOr<std::vector<v1::Trial>> Record(const SearchKey& key, const v1::BatchResult& batch);

  // Ends the search. `chosen` is a stored trial's schedule, or empty to leave that as it is.
  absl::Status End(const SearchKey& key, const std::string& chosen);

  // The best schedules of the nearest other keys, nearest first. They may not fit this subgraph.
  absl::StatusOr<std::vector<std::string>> NearSchedules(const SearchKey& key, int limit);

  // The latest searches with this code generator, with about `trials` trials in all.
  absl::StatusOr<std::vector<PastSearch>> RecentSearches(const std::string& codegen_version,
                                                         int trials);

  // What follows from the trials and is slow to work out again: cost models, whole-model timings.
  absl::StatusOr<std::optional<std::string>> GetDerived(const std::string& name);
  absl::Status PutDerived(const std::string& name, const std::string& value);

  Database& database() { return *database_; }

  // The row of a key, made if it is missing. Call it inside a transaction.
  absl::StatusOr<int64_t> EnsureSearch(const SearchKey& key);

 private:
  explicit Cache(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  std::unique_ptr<Database> database_;
};

// $HONE_CACHE, else hone/cache.db under the XDG cache folder.
absl::StatusOr<std::filesystem::path> DefaultCachePath();

}  // namespace hone
