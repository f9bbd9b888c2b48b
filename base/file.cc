#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/descriptor.h"
#include "base/draft_file.h"
#include "base/status_macros.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// O_NONBLOCK: opening a named pipe must not wait for a writer.
constexpr int kReadFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;

// Leaves out ctime, which a new hard link or a rename changes although the contents are the same.
FileStamp StampFrom(const struct stat& facts) {
  constexpr uint64_t kBillion = 1'000'000'000;
  return {facts.st_ino, facts.st_size,
          static_cast<int64_t>(facts.st_mtim.tv_sec * kBillion + facts.st_mtim.tv_nsec)};
}

absl::StatusOr<FileStamp> StampOfRegular(const Descriptor& file, const fs::path& path) {
  struct stat facts{};
  if (!file.ok() || fstat(file.get(), &facts) != 0) {
    return absl::ErrnoToStatus(errno, path.string());
  }
  if (S_ISREG(facts.st_mode)) return StampFrom(facts);
  return absl::InvalidArgumentError(path.string() + ": not a regular file");
}

}  // namespace

FileStamp FileStamp::Of(const fs::path& path) {
  struct stat facts{};
  return stat(path.c_str(), &facts) == 0 ? StampFrom(facts) : FileStamp();
}

absl::StatusOr<Bytes> ReadFile(const fs::path& path, size_t limit) {
  const Descriptor file(open(path.c_str(), kReadFlags));
  HONE_ASSIGN_OR_RETURN(const FileStamp before, StampOfRegular(file, path));
  Bytes bytes = Bytes::Allocate(std::min<size_t>(before.size, limit));
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = read(file.get(), bytes.mutable_data() + done, bytes.size() - done);
    if (count == 0) break;
    if (count > 0) done += count;
    if (count < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, path.string());
  }
  HONE_ASSIGN_OR_RETURN(const FileStamp after, StampOfRegular(file, path));
  if (done == bytes.size() && after == before) return bytes;
  return absl::AbortedError(path.string() +
                            ": it changed while it was being read\ntry again once it is written");
}

absl::StatusOr<Bytes> MapFile(const fs::path& path) {
  const Descriptor file(open(path.c_str(), kReadFlags));
  HONE_ASSIGN_OR_RETURN(const FileStamp stamp, StampOfRegular(file, path));
  const auto size = static_cast<size_t>(stamp.size);
  if (size == 0) return Bytes();
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, path.string());
  return Bytes(std::shared_ptr<void>(data, [size](void* start) { munmap(start, size); }), data,
               size);
}

bool FileStartsWith(const fs::path& path, std::string_view prefix) {
  return ReadFile(path, prefix.size()).value_or(Bytes()).view() == prefix;
}

bool IsSameFile(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty()) return false;
  std::error_code ignored;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return fs::equivalent(a, b, ignored) || (!resolved(a).empty() && resolved(a) == resolved(b));
}

absl::Status WriteFileAtomically(const fs::path& path, std::string_view contents) {
  HONE_ASSIGN_OR_RETURN(DraftFile file, DraftFile::Create(path));
  HONE_RETURN_IF_ERROR(file.WriteAt(0, contents));
  return file.Commit();
}

bool WriteAt(int descriptor, int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    bytes.remove_prefix(written);
    offset += written;
  }
  return true;
}

absl::Status WriteError(const std::string& subject) {
  const absl::Status status = absl::ErrnoToStatus(errno, subject);
  return absl::IsOutOfRange(status) ? absl::ResourceExhaustedError(status.message()) : status;
}

}  // namespace hone
