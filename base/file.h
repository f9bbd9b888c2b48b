#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/bytes.h"

namespace hone {

// Maps a regular file read-only. Errors name the path.
absl::StatusOr<Bytes> MapFile(const std::filesystem::path& path);

// The file appears whole and on disk, or an earlier one stays. Creates missing folders.
absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view contents);

}  // namespace hone
