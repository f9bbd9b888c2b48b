#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/bytes.h"

namespace hone {

// Errors name the path.

// Differs once the file has been written to or replaced. All zeros if there is none.
struct FileStamp {
  static FileStamp Of(const std::filesystem::path& path);
  bool operator==(const FileStamp&) const = default;

  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_nanoseconds = 0;
};

// A copy of a regular file, or of its first `limit` bytes. Aborted if it is written to meanwhile.
absl::StatusOr<Bytes> ReadFile(const std::filesystem::path& path, size_t limit = SIZE_MAX);

// Only for files that nobody writes to: a mapping shows later writes, and is a SIGBUS once the file
// is cut short.
absl::StatusOr<Bytes> MapFile(const std::filesystem::path& path);

// False also if it cannot be read.
bool FileStartsWith(const std::filesystem::path& path, std::string_view prefix);

// Whether both name one file, through any links. It need not exist. An empty path names none.
bool IsSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

// The file appears whole and on disk, or an earlier one stays. Creates missing folders.
absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents);

// Writes all of `bytes`, or else sets errno and gives false.
bool WriteAt(int descriptor, int64_t offset, std::string_view bytes);
// The error in errno after a write. A limit on file sizes is ResourceExhausted, as a full disk is.
absl::Status WriteError(const std::string& subject);

}  // namespace hone
