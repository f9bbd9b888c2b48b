#include "base/temporaries.h"

#include <sys/stat.h>

#include <cerrno>
#include <mutex>
#include <random>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

struct Registry {
  std::mutex mutex;
  std::set<fs::path> paths;
};

// Never destroyed, since a signal may come while the process exits.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

}  // namespace

fs::path TemporaryName(const fs::path& folder) {
  std::random_device random;
  return folder / absl::StrCat(".hone-", absl::Hex(random()), absl::Hex(random()), ".tmp");
}

bool CreateTemporary(const fs::path& path, const std::function<bool()>& create) {
  const std::lock_guard lock(TheRegistry().mutex);
  if (!create()) return false;
  TheRegistry().paths.insert(path);
  return true;
}

void RemoveTemporary(const fs::path& path) {
  const std::lock_guard lock(TheRegistry().mutex);
  std::error_code ignored;
  fs::remove_all(path, ignored);
  TheRegistry().paths.erase(path);
}

void RemoveTemporariesBeforeExit() {
  TheRegistry().mutex.lock();
  for (const fs::path& path : TheRegistry().paths) {
    // Rename first, so that a thread that is filling the folder cannot add more files to it.
    const fs::path moved = TemporaryName(path.parent_path());
    std::error_code error;
    fs::rename(path, moved, error);
    fs::remove_all(error ? path : moved, error);
    if (error) fs::remove_all(moved, error);  // A file may have appeared during the removal.
  }
}

absl::StatusOr<ScratchFolder> ScratchFolder::Create(fs::path parent) {
  std::error_code error;
  if (parent.empty()) parent = fs::temp_directory_path(error);
  if (error) return absl::ErrnoToStatus(error.value(), "the folder for temporary files (TMPDIR)");
  const fs::path path = TemporaryName(parent);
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
