#include "server/jobs/file_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/draft_file.h"
#include "base/file.h"
#include "base/sha256.h"
#include "base/status_macros.h"

namespace hone {

namespace fs = std::filesystem;

bool IsSha256(const std::string& text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

absl::StatusOr<std::unique_ptr<FileStore>> FileStore::Open(const fs::path& folder,
                                                           int64_t max_bytes) {
  std::error_code error;
  fs::create_directories(folder, error);
  const int lock = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock < 0) return absl::ErrnoToStatus(error ? error.value() : errno, folder.string());
  std::unique_ptr<FileStore> store(new FileStore(fs::absolute(folder), max_bytes, lock));
  if (flock(lock, LOCK_EX | LOCK_NB) != 0) {
    return absl::FailedPreconditionError(
        folder.string() + ": another server uses this folder\nstop it, or give another --cache");
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (IsSha256(name)) store->bytes_ += static_cast<int64_t>(entry.file_size(error));
    if (name.starts_with(".hone-")) fs::remove_all(entry, error);
  }
  return store;
}

absl::StatusOr<v1::File> FileStore::Add(const Source& source) {
  HONE_ASSIGN_OR_RETURN(DraftFile draft, DraftFile::Create(folder_ / "incoming"));
  Sha256 hash;
  int64_t reserved = 0;
  const absl::Cleanup give_back = [&] { bytes_ -= reserved; };
  for (;;) {
    HONE_ASSIGN_OR_RETURN(const std::string_view part, source());
    if (part.empty()) break;
    const int64_t offset = std::exchange(reserved, reserved + std::ssize(part));
    if ((bytes_ += std::ssize(part)) > max_bytes_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the server stores at most ", max_bytes_, " bytes of models and libraries\n",
                       "free some with hone jobs delete, or raise its --max-stored"));
    }
    hash.Update(part);
    HONE_RETURN_IF_ERROR(draft.WriteAt(offset, part));
  }
  v1::File file;
  file.set_sha256(hash.HexDigest());
  file.set_bytes(reserved);
  const std::lock_guard lock(commit_mutex_);
  const bool is_new = !PathOf(file.sha256()).ok();
  HONE_RETURN_IF_ERROR(draft.CommitAs(folder_ / file.sha256()));
  if (is_new) reserved = 0;
  return file;
}

absl::StatusOr<v1::File> FileStore::AddCopyOf(const fs::path& path) {
  HONE_ASSIGN_OR_RETURN(const Bytes contents, MapFile(path));
  std::string_view rest = contents.view();
  return Add([&] { return std::exchange(rest, {}); });
}

absl::StatusOr<fs::path> FileStore::PathOf(const std::string& sha256) const {
  std::error_code ignored;
  if (IsSha256(sha256) && fs::exists(folder_ / sha256, ignored)) return folder_ / sha256;
  return absl::NotFoundError("the server has no file with the hash " + sha256);
}

absl::StatusOr<ScratchFolder> FileStore::NewScratch() const {
  return ScratchFolder::Create(folder_);
}

absl::Status FileStore::Sweep(const std::function<absl::StatusOr<std::set<std::string>>()>& in_use,
                              const std::set<std::string>& released, absl::Duration grace) {
  const std::scoped_lock lock(sweep_mutex_, commit_mutex_);
  HONE_ASSIGN_OR_RETURN(const std::set<std::string> needed, in_use());
  const auto oldest_kept = fs::file_time_type::clock::now() - absl::ToChronoSeconds(grace);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const std::string name = entry.path().filename();
    if (!IsSha256(name) || needed.contains(name)) continue;
    if (!released.contains(name) && entry.last_write_time(error) > oldest_kept) continue;
    const auto size = static_cast<int64_t>(entry.file_size(error));
    if (fs::remove(entry, error)) bytes_ -= size;
  }
  return absl::OkStatus();
}

}  // namespace hone
