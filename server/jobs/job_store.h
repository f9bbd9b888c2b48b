#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/sqlite/sqlite.h"
#include "hone/v1/fleet.pb.h"

namespace hone {

// The server's jobs, in the cache's file. Unfinished ones are also in memory, where their progress
// is fresher. Thread-safe.
class JobStore {
 public:
  using Edit = std::function<void(v1::Job&)>;

  JobStore(Database& database, int64_t max_unfinished)
      : database_(database), max_unfinished_(max_unfinished) {}
  // Creates the server's tables, or checks their version, and reads the unfinished jobs.
  absl::Status Load();

  // As SubmitJob, for a normalised spec. `admit` may still refuse a job that would be new.
  absl::StatusOr<v1::Job> Submit(const v1::SubmitJobRequest& request,
                                 const std::vector<std::string>& classes,
                                 const std::function<absl::Status()>& admit);
  absl::StatusOr<v1::Job> Get(const std::string& id);
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request);
  std::vector<v1::Job> Unfinished();

  // Commit, Note and Fail do nothing to a finished job. Commit syncs its edit, and all earlier
  // writes to the database, before the edit becomes visible.
  absl::Status Commit(const std::string& id, const Edit& edit);
  // In memory only, for progress. The edit must not finish the job.
  void Note(const std::string& id, const Edit& edit);
  // Takes effect in memory even if the disk is full; SaveFailures retries the write.
  void Fail(const std::string& id, const absl::Status& cause);
  void SaveFailures();

  // The job must be finished. Returns the hashes of the files that it used.
  absl::StatusOr<std::set<std::string>> Delete(const std::string& id);
  absl::Status DeleteFinishedBefore(int64_t unix_seconds);
  absl::StatusOr<std::set<std::string>> FilesInUse();

 private:
  struct Entry {
    std::mutex mutex;
    v1::Job job;
  };

  std::shared_ptr<Entry> Find(const std::string& id);
  std::vector<std::shared_ptr<Entry>> Entries();
  void Remember(const v1::Job& job);
  // Forgets a finished job once it is stored.
  absl::Status Save(const v1::Job& job);
  absl::StatusOr<std::vector<v1::Job>> Select(const std::string& condition, SqlValues values);

  Database& database_;
  const int64_t max_unfinished_;
  std::mutex submit_mutex_;
  std::mutex mutex_;  // guards the map; taken after an entry's
  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace hone
