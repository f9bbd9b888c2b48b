#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace hone {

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
