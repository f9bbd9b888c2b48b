// The libraries that the Python package's sessions keep beside the cache. python/hone/_store.py
// writes them, and takes the loss of any file at any time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace hone {

struct LibraryStore {
  // `cache` is as for OpenCache.
  static LibraryStore Beside(const std::string& cache);

  absl::Status Clear() const;

  std::filesystem::path folder;
  std::vector<std::filesystem::path> libraries;
  int64_t bytes = 0;
};

}  // namespace hone
