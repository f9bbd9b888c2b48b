#include "server/jobs/job_store.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

constexpr int64_t kSchemaVersion = 1;
constexpr char kSchema[] = R"(
  CREATE TABLE fleet_jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    request_id TEXT UNIQUE,
    finished INTEGER NOT NULL,  -- as in the job
    job BLOB NOT NULL           -- hone.v1.Job
  );
  CREATE INDEX fleet_jobs_by_end ON fleet_jobs (finished);
  CREATE TABLE fleet_classes (name TEXT PRIMARY KEY, device BLOB NOT NULL);  -- hone.v1.Device
  INSERT INTO fleet_version VALUES (1);
)";

constexpr int kDefaultPageSize = 50;
constexpr int kMaxPageSize = 500;
constexpr size_t kMaxRequestIdBytes = 200;

// The id's number, or 0 (which no job has) if it is not in the form that the server writes.
int64_t RowOf(const std::string& id) {
  int64_t row = 0;
  return absl::SimpleAtoi(id, &row) && absl::StrCat(row) == id ? row : 0;
}

void AddFilesOf(const v1::Job& job, std::set<std::string>& hashes) {
  hashes.insert(job.spec().model().sha256());
  for (const v1::File& file : job.spec().side_files()) hashes.insert(file.sha256());
  for (const v1::Job::Run& run : job.runs()) {
    hashes.insert({run.library().sha256(), run.header().sha256()});
  }
}

}  // namespace

absl::Status JobStore::Load() {
  HONE_RETURN_IF_ERROR(database_.Transaction([&]() -> absl::Status {
    HONE_RETURN_IF_ERROR(database_.Script("CREATE TABLE IF NOT EXISTS fleet_version (version)"));
    HONE_ASSIGN_OR_RETURN(const int64_t version,
                          database_.QueryInteger("SELECT version FROM fleet_version"));
    if (version == 0) return database_.Script(kSchema);
    if (version == kSchemaVersion) return absl::OkStatus();
    return absl::FailedPreconditionError(database_.path().string() +
                                         ": its jobs are from a newer Hone\nupgrade this one");
  }));
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, Select("finished = 0", {}));
  for (const v1::Job& job : jobs) Remember(job);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::Job>> JobStore::Select(const std::string& condition,
                                                      SqlValues values) {
  std::vector<v1::Job> jobs;
  HONE_RETURN_IF_ERROR(database_.Query(
      "SELECT id, job FROM fleet_jobs WHERE " + condition, values, [&](const SqlRow& row) {
        v1::Job& job = jobs.emplace_back();
        if (!job.ParseFromString(row.Text(1))) {
          job.Clear();
          End(job, absl::DataLossError("the job's record is damaged"));
        }
        job.set_id(absl::StrCat(row.Integer(0)));
      }));
  return jobs;
}

std::shared_ptr<JobStore::Entry> JobStore::Find(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<JobStore::Entry>> JobStore::Entries() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Entry>> entries;
  for (const auto& [id, entry] : entries_) entries.push_back(entry);
  return entries;
}

void JobStore::Remember(const v1::Job& job) {
  auto entry = std::make_shared<Entry>();
  entry->job = job;
  const std::lock_guard lock(mutex_);
  entries_[job.id()] = std::move(entry);
}

absl::Status JobStore::Save(const v1::Job& job) {
  HONE_RETURN_IF_ERROR(
      database_.Execute("UPDATE fleet_jobs SET finished = ?, job = ? WHERE id = ?",
                        {job.finished(), SqlBlob{job.SerializeAsString()}, RowOf(job.id())}));
  HONE_RETURN_IF_ERROR(database_.Sync());
  if (!IsFinished(job.state())) return absl::OkStatus();
  LogInfo("job_finished",
          {{"job", job.id()}, {"state", StateWord(job.state())}, {"error", job.error().message()}});
  const std::lock_guard lock(mutex_);
  entries_.erase(job.id());
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobStore::Submit(const v1::SubmitJobRequest& request,
                                         const std::vector<std::string>& classes,
                                         const std::function<absl::Status()>& admit) {
  const std::string& request_id = request.request_id();
  if (request_id.size() > kMaxRequestIdBytes) {
    return absl::InvalidArgumentError("a request id is limited to 200 bytes");
  }
  const std::lock_guard lock(submit_mutex_);
  HONE_ASSIGN_OR_RETURN(const auto earlier, Select("request_id = ?", {request_id}));
  for (const v1::Job& job : earlier) {
    if (job.spec().SerializeAsString() == request.spec().SerializeAsString()) return Get(job.id());
    return absl::AlreadyExistsError("job " + job.id() + " has this request id, and another spec");
  }
  if (std::ssize(Entries()) >= max_unfinished_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server takes at most ", max_unfinished_,
                     " unfinished jobs\nwait for one, cancel one, or raise its --max-jobs"));
  }
  HONE_RETURN_IF_ERROR(admit());

  v1::Job job;
  *job.mutable_spec() = request.spec();
  job.set_state(v1::Job::STATE_PREPARING);
  job.set_submitted(absl::ToUnixSeconds(absl::Now()));
  AddRuns(job, classes);
  HONE_RETURN_IF_ERROR(database_.Transaction([&]() -> absl::Status {
    HONE_RETURN_IF_ERROR(
        database_.Execute("INSERT INTO fleet_jobs VALUES (NULL, NULLIF(?, ''), 0, ?)",
                          {request_id, SqlBlob{job.SerializeAsString()}}));
    HONE_ASSIGN_OR_RETURN(const int64_t row, database_.QueryInteger("SELECT last_insert_rowid()"));
    job.set_id(absl::StrCat(row));
    return absl::OkStatus();
  }));
  Remember(job);
  HONE_RETURN_IF_ERROR(database_.Sync());
  LogInfo("job_submitted", {{"job", job.id()}, {"model", job.spec().model().name()}});
  return job;
}

absl::StatusOr<v1::Job> JobStore::Get(const std::string& id) {
  if (const std::shared_ptr<Entry> entry = Find(id)) {
    const std::lock_guard lock(entry->mutex);
    return entry->job;
  }
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, Select("id = ?", {RowOf(id)}));
  if (jobs.empty()) return absl::NotFoundError("there is no job " + id + "\nsee hone jobs list");
  return std::move(jobs[0]);
}

absl::StatusOr<v1::ListJobsResponse> JobStore::List(const v1::ListJobsRequest& request) {
  const int64_t before = request.page_token().empty() ? INT64_MAX : RowOf(request.page_token());
  if (before <= 0 || request.page_size() < 0) {
    return absl::InvalidArgumentError("the page token or the page size is not valid");
  }
  const int64_t size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  HONE_ASSIGN_OR_RETURN(std::vector<v1::Job> jobs,
                        Select("id < ? ORDER BY id DESC LIMIT ?", {before, size + 1}));
  v1::ListJobsResponse response;
  if (std::ssize(jobs) > size) {
    jobs.pop_back();
    response.set_next_page_token(jobs.back().id());
  }
  for (v1::Job& job : jobs) {
    if (!IsFinished(job.state())) job = Get(job.id()).value_or(job);
    for (v1::Job::Run& run : *job.mutable_runs()) run.clear_summary();
    *response.add_jobs() = std::move(job);
  }
  return response;
}

std::vector<v1::Job> JobStore::Unfinished() {
  std::vector<v1::Job> jobs;
  for (const std::shared_ptr<Entry>& entry : Entries()) {
    const std::lock_guard lock(entry->mutex);
    if (!IsFinished(entry->job.state())) jobs.push_back(entry->job);
  }
  return jobs;
}

absl::Status JobStore::Commit(const std::string& id, const Edit& edit) {
  const std::shared_ptr<Entry> entry = Find(id);
  if (!entry) return absl::OkStatus();
  const std::lock_guard lock(entry->mutex);
  if (IsFinished(entry->job.state())) return absl::OkStatus();
  v1::Job job = entry->job;
  edit(job);
  Summarize(job);
  HONE_RETURN_IF_ERROR(Save(job));
  entry->job = std::move(job);
  return absl::OkStatus();
}

void JobStore::Note(const std::string& id, const Edit& edit) {
  const std::shared_ptr<Entry> entry = Find(id);
  if (!entry) return;
  const std::lock_guard lock(entry->mutex);
  if (IsFinished(entry->job.state())) return;
  edit(entry->job);
  Summarize(entry->job);
}

void JobStore::Fail(const std::string& id, const absl::Status& cause) {
  const Edit fail = [&](v1::Job& job) { End(job, cause); };
  if (Commit(id, fail).ok()) return;
  LogWarning("job_failure_not_stored", {{"job", id}, {"error", MessageOf(cause)}});
  Note(id, fail);
}

void JobStore::SaveFailures() {
  for (const std::shared_ptr<Entry>& entry : Entries()) {
    const std::lock_guard lock(entry->mutex);
    if (IsFinished(entry->job.state())) Save(entry->job).IgnoreError();  // tried again next time
  }
}

absl::StatusOr<std::set<std::string>> JobStore::Delete(const std::string& id) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, Get(id));
  if (!IsFinished(job.state())) {
    return absl::FailedPreconditionError("job " + id + " has not finished\ncancel it first");
  }
  HONE_RETURN_IF_ERROR(database_.Execute("DELETE FROM fleet_jobs WHERE id = ?", {RowOf(id)}));
  HONE_RETURN_IF_ERROR(database_.Sync());
  std::set<std::string> hashes;
  AddFilesOf(job, hashes);
  const std::lock_guard lock(mutex_);
  entries_.erase(id);
  return hashes;
}

absl::Status JobStore::DeleteFinishedBefore(int64_t unix_seconds) {
  return database_.Execute("DELETE FROM fleet_jobs WHERE finished > 0 AND finished < ?",
                           {unix_seconds});
}

absl::StatusOr<std::set<std::string>> JobStore::FilesInUse() {
  std::set<std::string> hashes;
  for (int64_t after = 0;;) {
    HONE_ASSIGN_OR_RETURN(const auto jobs, Select("id > ? ORDER BY id LIMIT 100", {after}));
    if (jobs.empty()) return hashes;
    for (const v1::Job& job : jobs) AddFilesOf(job, hashes);
    after = RowOf(jobs.back().id());
  }
}

}  // namespace hone
