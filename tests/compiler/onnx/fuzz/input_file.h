#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>

#include "base/check.h"
#include "base/temporaries.h"

namespace hone {

// A file with these bytes, alone in its folder, until the next call.
inline const std::filesystem::path& InputFile(const uint8_t* data, size_t size) {
  static const auto kFolder = ScratchFolder::Create();
  HONE_CHECK(kFolder.ok());
  static const std::filesystem::path kPath = kFolder->path() / "input";
  std::ofstream(kPath, std::ios::binary)
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  return kPath;
}

}  // namespace hone
