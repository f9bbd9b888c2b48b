#include "cli/library_store.h"

#include "base/file.h"
#include "store/cache.h"

namespace hone {

namespace fs = std::filesystem;

LibraryStore LibraryStore::Beside(const std::string& cache) {
  LibraryStore store;
  store.folder = cache.empty() ? DefaultCachePath().value_or("") : fs::path(cache);
  if (store.folder.empty()) return store;
  store.folder += "-libraries";
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(store.folder, ignored)) {
    if (entry.path().extension() != ".so") continue;
    store.libraries.push_back(entry.path());
    store.bytes += std::max<int64_t>(FileStamp::Of(entry.path()).size, 0);
  }
  return store;
}

absl::Status LibraryStore::Clear() const {
  for (const fs::path& library : libraries) {
    std::error_code error;
    fs::remove(library, error);
    if (error) return absl::ErrnoToStatus(error.value(), library.string());
  }
  return absl::OkStatus();
}

}  // namespace hone
