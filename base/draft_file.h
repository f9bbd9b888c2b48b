#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"

namespace hone {

// A file that appears at its path whole and on disk, or not at all. Errors name that path.
class DraftFile {
 public:
  // Creates missing folders. `mode` is reduced by the umask.
  static absl::StatusOr<DraftFile> Create(const std::filesystem::path& path, int mode = 0666);
  DraftFile(DraftFile&& other) noexcept;
  DraftFile& operator=(DraftFile&&) = delete;
  ~DraftFile();

  // Thread-safe.
  absl::Status WriteAt(int64_t offset, std::string_view bytes) const;
  absl::Status Commit() { return CommitAs(path_); }
  // Under another name on the same file system.
  absl::Status CommitAs(const std::filesystem::path& path);

 private:
  DraftFile() = default;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
  bool named_ = false;  // whether `draft_` was created
};

// The folder that holds `path`: "." where it names none.
std::filesystem::path FolderOf(const std::filesystem::path& path);

}  // namespace hone
