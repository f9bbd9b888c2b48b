#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace hone {

absl::StatusOr<Bytes> MapFile(const std::filesystem::path& path) {
  // O_NONBLOCK: opening a named pipe must not wait for a writer.
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return absl::ErrnoToStatus(errno, path.string());
  const absl::Cleanup closer = [file] { close(file); };
  struct stat facts{};
  if (fstat(file, &facts) != 0) return absl::ErrnoToStatus(errno, path.string());
  if (!S_ISREG(facts.st_mode)) {
    return absl::InvalidArgumentError(absl::StrCat(path.string(), ": not a regular file"));
  }
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) return Bytes();
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, path.string());
  return Bytes(std::shared_ptr<void>(data, [size](void* start) { munmap(start, size); }), data,
               size);
}

absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents) {
  std::error_code ignored;  // The open below reports a folder that is still missing.
  std::filesystem::create_directories(path.parent_path(), ignored);
  static std::atomic<int> serial = 0;
  const std::filesystem::path draft =
      path.parent_path() / absl::StrCat(".hone-", getpid(), "-", serial++, ".tmp");
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return absl::ErrnoToStatus(errno, path.string());
  const absl::Cleanup remover = [&] {
    close(file);
    unlink(draft.c_str());
  };
  while (!contents.empty()) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, path.string());
    if (written > 0) contents.remove_prefix(written);
  }
  if (fsync(file) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
    return absl::ErrnoToStatus(errno, path.string());
  }
  return absl::OkStatus();
}

}  // namespace hone
