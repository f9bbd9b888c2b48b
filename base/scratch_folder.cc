#include "base/scratch_folder.h"

#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "base/temporaries.h"

namespace hone {

absl::StatusOr<ScratchFolder> ScratchFolder::Create(std::filesystem::path parent) {
  std::error_code error;
  if (parent.empty()) parent = std::filesystem::temp_directory_path(error);
  if (error) return absl::ErrnoToStatus(error.value(), "the folder for temporary files (TMPDIR)");
  const std::filesystem::path path = TemporaryName(parent);
  if (!CreateTemporary(path, [&] { return mkdir(path.c_str(), 0700) == 0; })) {
    return absl::ErrnoToStatus(errno, parent.string());
  }
  return ScratchFolder(path);
}

ScratchFolder::ScratchFolder(ScratchFolder&& other) noexcept
    : path_(std::exchange(other.path_, {})) {}

ScratchFolder::~ScratchFolder() {
  if (!path_.empty()) RemoveTemporary(path_);
}

}  // namespace hone
