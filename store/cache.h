#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/sqlite/sqlite.h"
#include "compiler/ir/subgraph.h"
#include "hone/v1/trial.pb.h"

namespace hone {

inline bool IsOk(const v1::Trial& trial) { return trial.outcome() == v1::Trial::OUTCOME_OK; }

// Whether its outcome is a known one, and its time agrees with that.
bool IsWellFormed(const v1::Trial& trial);
// Whether it has a well-formed trial for each schedule of the request.
bool Answers(const v1::BatchResult& result, const v1::BatchRequest& request);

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
  // The fastest trial, or of equals the oldest; null if none succeeded.
  const v1::Trial* Fastest() const;
  // Those that succeeded, in that order.
  std::vector<const v1::Trial*> FastestFirst() const;
  const v1::Trial* Find(const std::string& schedule) const;
  // Null also if it failed.
  const v1::Trial* FindTimed(const std::string& schedule) const;

  // Oldest first, one for each schedule. A long search drops most of them (working_set.h).
  std::vector<v1::Trial> trials;
  std::vector<int64_t> places;  // by trial: how many were stored before it
  int64_t count = 0;            // of all stored trials, dropped or not
  int64_t last_row = 0;         // of the newest of those
  int64_t edition = 0;          // another whenever a stored trial changes or goes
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

  // Brings the state of an earlier load up to date. Its trials are read again only if one changed.
  absl::StatusOr<SearchState> Load(const SearchKey& key, SearchState state = {});

  // Stores the baseline and the trials, on one scale with those that are here: the fastest that the
  // baseline has been seen to run. A stored trial gives way only to a failure, or if it was noisy.
  // `former_best` may name a stored trial of the batch: the baseline keeps only the lead over it
  // that the batch bears out.
  absl::Status Record(const SearchKey& key, const v1::BatchResult& batch,
                      const std::string& former_best = "");

  // Ends the search. `chosen` is a stored trial's schedule, or empty to leave that as it is.
  absl::Status End(const SearchKey& key, const std::string& chosen);

  // The best schedules of the nearest other keys, nearest first. They may not fit this subgraph.
  absl::StatusOr<std::vector<std::string>> NearSchedules(const SearchKey& key, int limit);

  // The latest searches with this code generator, with about `trials` trials in all. Of a long one,
  // only the 128 fastest and the 128 newest.
  absl::StatusOr<std::vector<PastSearch>> RecentSearches(const std::string& codegen_version,
                                                         int trials);

  // What follows from the trials and is slow to work out again: cost models, whole-model timings.
  absl::StatusOr<std::optional<std::string>> GetDerived(const std::string& name);
  absl::Status PutDerived(const std::string& name, const std::string& value);

  Database& database() { return *database_; }

  // For use inside a transaction. The row of a key, made if it is missing.
  absl::StatusOr<int64_t> EnsureSearch(const SearchKey& key);
  // Likewise. Whether the search lacked the trial's schedule, and now has the trial.
  absl::StatusOr<bool> AddTrial(int64_t search, const v1::Trial& trial);
  // Oldest first.
  absl::StatusOr<std::vector<v1::Trial>> TrialsOf(int64_t search);

 private:
  explicit Cache(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  absl::StatusOr<std::vector<v1::Trial>> SelectTrials(const std::string& condition,
                                                      SqlValues values);
  absl::Status Store(int64_t search, const v1::Trial& trial);
  // 0 unless it is stored as a success.
  absl::StatusOr<double> StoredSeconds(int64_t search, const std::string& schedule);
  // The baseline's time on the search's scale, which it first corrects against the former_best.
  absl::StatusOr<double> PlaceBaseline(int64_t search, const v1::BatchResult& batch,
                                       const std::string& former_best);

  std::unique_ptr<Database> database_;
};

// $HONE_CACHE, else hone/cache.db under the XDG cache folder.
absl::StatusOr<std::filesystem::path> DefaultCachePath();

}  // namespace hone
