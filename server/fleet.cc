#include "server/fleet.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/time/clock.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "server/jobs/job_state.h"

namespace hone {
namespace {

constexpr absl::Duration kKeepUnusedUploads = absl::Hours(1);

// Takes all rights from everyone but its owner, who must be this user. A missing file is fine.
absl::Status MakePrivate(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return absl::OkStatus();
  if (status.st_uid != geteuid()) {
    return absl::PermissionDeniedError(
        path + ": belongs to another user, who could read the jobs\ngive another --cache");
  }
  if ((status.st_mode & 077) == 0 || chmod(path.c_str(), status.st_mode & 0700) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, path + ": cannot be closed to other users");
}

// For files from before this start. The umask makes new ones private.
absl::Status MakeStatePrivate(const std::string& cache) {
  absl::Status status = MakePrivate(cache + ".files");
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(cache + ".files", ignored)) {
    if (status.ok() && !entry.is_symlink(ignored)) status = MakePrivate(entry.path());
  }
  // SQLite's own files lie beside the target of a link.
  const std::string database = std::filesystem::weakly_canonical(cache, ignored);
  for (const char* suffix : {"", "-wal", "-shm", "-journal"}) {
    status.Update(MakePrivate(database + suffix));
  }
  return status;
}

}  // namespace

Fleet::Fleet(const ServerOptions& options, Cache cache, std::unique_ptr<FileStore> files)
    : options_(options),
      cache_(std::move(cache)),
      files_(std::move(files)),
      jobs_(cache_.database(), options.max_jobs),
      devices_(cache_.database(), {.worker_timeout = options.worker_timeout}),
      sandbox_(*files_, options.max_import_bytes),
      runner_(jobs_, *files_, devices_, sandbox_, cache_) {}

absl::StatusOr<std::unique_ptr<Fleet>> Fleet::Open(const ServerOptions& options) {
  HONE_ASSIGN_OR_RETURN(Cache cache, Cache::Open(options.cache));
  HONE_ASSIGN_OR_RETURN(
      auto files, FileStore::Open(options.cache.string() + ".files", options.max_stored_bytes));
  if (const absl::Status status = MakeStatePrivate(options.cache); !status.ok()) {
    if (options.access.IsOwnerOnly()) return status;
    // A cluster's volume may give all files one fixed owner and mode.
    LogWarning("state_not_private", {{"error", MessageOf(status)}});
  }
  std::unique_ptr<Fleet> fleet(new Fleet(options, std::move(cache), std::move(files)));
  HONE_RETURN_IF_ERROR(fleet->jobs_.Load());
  HONE_RETURN_IF_ERROR(fleet->devices_.Load());
  // Sync outside the database lock. Otherwise all jobs would wait for two disk syncs per result.
  HONE_RETURN_IF_ERROR(fleet->cache_.database().DeferSyncs());
  fleet->runner_.StartJobs();
  return fleet;
}

absl::StatusOr<v1::Job> Fleet::Submit(v1::SubmitJobRequest request) {
  v1::JobSpec& spec = *request.mutable_spec();
  HONE_RETURN_IF_ERROR(NormalizeSpec(spec));
  std::vector<std::string> classes(spec.device_classes().begin(), spec.device_classes().end());
  if (classes.empty()) classes = devices_.OnlineClasses();
  const auto files_exist = [&] {
    absl::Status found = files_->PathOf(spec.model().sha256()).status();
    for (const auto& file : spec.side_files()) found.Update(files_->PathOf(file.sha256()).status());
    return found;
  };
  const auto keep = files_->KeepAll();
  HONE_ASSIGN_OR_RETURN(v1::Job job, jobs_.Submit(request, classes, files_exist));
  runner_.StartJobs();
  return job;
}

absl::StatusOr<v1::Job> Fleet::Cancel(const v1::CancelJobRequest& request) {
  HONE_RETURN_IF_ERROR(jobs_.Commit(request.id(), [&](v1::Job& job) {
    request.keep_best() ? job.set_stopping(true) : End(job, absl::CancelledError());
  }));
  return jobs_.Get(request.id());
}

absl::Status Fleet::Delete(const std::string& id) {
  HONE_ASSIGN_OR_RETURN(const std::set<std::string> released, jobs_.Delete(id));
  return Sweep(released);
}

absl::StatusOr<Bytes> Fleet::Result(const v1::DownloadResultRequest& request) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, jobs_.Get(request.id()));
  HONE_ASSIGN_OR_RETURN(const int index, FindRun(job, request.device_class()));
  const v1::Job::Run& run = job.runs(index);
  HONE_RETURN_IF_ERROR(CheckHasLibrary(job, run));
  HONE_ASSIGN_OR_RETURN(const std::filesystem::path path,
                        files_->PathOf((request.header() ? run.header() : run.library()).sha256()));
  return MapFile(path);
}

void Fleet::Tick() {
  for (LeaseQueue* queue : devices_.Queues()) queue->DropSilentWorkers();
  jobs_.SaveFailures();
}

absl::Status Fleet::Sweep(const std::set<std::string>& released) {
  return files_->Sweep([&] { return jobs_.FilesInUse(); }, released, kKeepUnusedUploads);
}

void Fleet::Tidy() {
  absl::Status status =
      jobs_.DeleteFinishedBefore(absl::ToUnixSeconds(absl::Now() - options_.keep_jobs));
  status.Update(Sweep({}));
  if (!status.ok()) LogWarning("tidy_failed", {{"error", MessageOf(status)}});
}

}  // namespace hone
