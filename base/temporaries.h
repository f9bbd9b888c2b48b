#pragma once

#include <filesystem>
#include <functional>

#include "absl/status/statusor.h"

namespace hone {

// The files and folders that must not outlive this process. All of it is thread-safe.

// A hidden name in `folder` that nothing has.
std::filesystem::path TemporaryName(const std::filesystem::path& folder);
// `create` makes the file or folder, or else sets errno and gives false, which is passed on.
bool CreateTemporary(const std::filesystem::path& path, const std::function<bool()>& create);
// With its contents. It may have been renamed already.
void RemoveTemporary(const std::filesystem::path& path);

// For a process that is about to end without unwinding. Other threads may still run, but those
// that call the functions above wait for ever.
void RemoveTemporariesBeforeExit();

// A new folder that is removed, with its contents, when the object is destroyed.
class ScratchFolder {
 public:
  // Inside `parent`; by default, inside the system's folder for temporary files.
  static absl::StatusOr<ScratchFolder> Create(std::filesystem::path parent = {});
  ScratchFolder(ScratchFolder&& other) noexcept;
  ScratchFolder& operator=(ScratchFolder&&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit ScratchFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace hone
