#include "base/draft_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/descriptor.h"
#include "base/file.h"
#include "base/temporaries.h"

namespace hone {

std::filesystem::path FolderOf(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

absl::StatusOr<DraftFile> DraftFile::Create(const std::filesystem::path& path, int mode) {
  const std::filesystem::path folder = FolderOf(path);
  std::error_code ignored;  // The open below reports a folder that is still missing.
  // The final rename would replace a special file, such as /dev/null, with a regular one.
  if (std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored)) {
    return absl::InvalidArgumentError(path.string() + ": not a regular file\nname a file to write");
  }
  std::filesystem::create_directories(folder, ignored);
  DraftFile file;
  file.path_ = path;
  file.draft_ = TemporaryName(folder);
  // A file without a name leaves nothing behind when the process is killed.
  if (access("/proc/self/fd", X_OK) == 0) {
    file.descriptor_ = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  }
  if (file.descriptor_ < 0) {
    file.named_ = CreateTemporary(file.draft_, [&] {
      file.descriptor_ = open(file.draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      return file.descriptor_ >= 0;
    });
    if (!file.named_) return absl::ErrnoToStatus(errno, path.string());
  }
  return file;
}

DraftFile::DraftFile(DraftFile&& other) noexcept
    : path_(std::move(other.path_)),
      draft_(std::move(other.draft_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      named_(std::exchange(other.named_, false)) {}

DraftFile::~DraftFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (named_) RemoveTemporary(draft_);
}

absl::Status DraftFile::WriteAt(int64_t offset, std::string_view bytes) const {
  if (hone::WriteAt(descriptor_, offset, bytes)) return absl::OkStatus();
  return WriteError(path_.string());
}

absl::Status DraftFile::CommitAs(const std::filesystem::path& path) {
  if (fsync(descriptor_) != 0) return absl::ErrnoToStatus(errno, path.string());
  const std::string self = absl::StrCat("/proc/self/fd/", descriptor_);
  const auto link = [&] {
    return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0;
  };
  named_ = named_ || CreateTemporary(draft_, link);
  if (!named_ || rename(draft_.c_str(), path.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, path.string());
  }
  // Makes the name durable too, where the file system can.
  const Descriptor folder(open(FolderOf(path).c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.ok()) fsync(folder.get());
  return absl::OkStatus();
}

}  // namespace hone
