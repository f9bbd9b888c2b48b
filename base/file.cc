#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/draft_file.h"
#include "base/status_macros.h"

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
  HONE_ASSIGN_OR_RETURN(DraftFile file, DraftFile::Create(path));
  HONE_RETURN_IF_ERROR(file.WriteAt(0, contents));
  return file.Commit();
}

}  // namespace hone
