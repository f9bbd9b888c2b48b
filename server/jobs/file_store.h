#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "base/descriptor.h"
#include "base/temporaries.h"
#include "hone/v1/fleet.pb.h"

namespace hone {

// Models and libraries, each in a file that is named by its SHA-256. Thread-safe.
class FileStore {
 public:
  // Gives the next bytes, which stay valid until the next call; none at the end.
  using Source = std::function<absl::StatusOr<std::string_view>()>;

  // Only one process at a time can have a folder open. Removes what a killed one left.
  static absl::StatusOr<std::unique_ptr<FileStore>> Open(const std::filesystem::path& folder,
                                                         int64_t max_bytes);

  // The file is on disk when this returns. ResourceExhausted as soon as the store is full.
  absl::StatusOr<v1::File> Add(const Source& source);
  absl::StatusOr<v1::File> AddCopyOf(const std::filesystem::path& path);
  // NotFound unless it is stored.
  absl::StatusOr<std::filesystem::path> PathOf(const std::string& sha256) const;
  // On the same file system, so that it can hold hard links.
  absl::StatusOr<ScratchFolder> NewScratch() const;
  int64_t bytes() const { return bytes_; }

  // Hold this from adding or finding a file until a stored job names it.
  std::shared_lock<std::shared_mutex> KeepAll() { return std::shared_lock(sweep_mutex_); }
  // Removes the files that are not `in_use`, if they are `released` or older than `grace`.
  absl::Status Sweep(const std::function<absl::StatusOr<std::set<std::string>>()>& in_use,
                     const std::set<std::string>& released, absl::Duration grace);

 private:
  FileStore(std::filesystem::path folder, int64_t max_bytes, int lock)
      : folder_(std::move(folder)), max_bytes_(max_bytes), lock_(lock) {}

  const std::filesystem::path folder_;
  const int64_t max_bytes_;
  const Descriptor lock_;
  std::atomic<int64_t> bytes_ = 0;  // including uploads in progress
  std::shared_mutex sweep_mutex_;
  std::mutex commit_mutex_;  // so that a file that arrives twice at once counts once
};

bool IsSha256(const std::string& text);

}  // namespace hone
