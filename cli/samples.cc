#include "cli/samples.h"

#include <zip.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/status_macros.h"
#include "cli/terminal/output.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

// Deflate shrinks nothing further, so a larger size in the directory is damage.
constexpr uint64_t kBestCompression = 1100;

absl::StatusOr<Bytes> Extract(zip_t* archive, const zip_stat_t& entry, size_t archive_bytes,
                              const std::string& label) {
  const auto damaged = [&](const char* cause) {
    return absl::InvalidArgumentError(absl::StrCat(Printable(label), ": ", cause));
  };
  if (entry.size / kBestCompression > archive_bytes) return damaged("its size is damaged");
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (stream == nullptr) return damaged(zip_strerror(archive));
  Bytes contents = Bytes::Allocate(entry.size);
  // The checksum is tested only by a read at the end.
  char beyond = 0;
  if (zip_fread(stream.get(), contents.mutable_data(), entry.size) != entry.size ||
      zip_fread(stream.get(), &beyond, 1) != 0) {
    return damaged("its data are damaged");
  }
  return contents;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SampleFiles(const std::string& path) {
  std::vector<std::string> files;
  if (path.empty()) return files;
  std::error_code error;
  if (!fs::is_directory(path, error)) return std::vector{path};
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    // macOS leaves a hidden "._NAME.npz" beside each file.
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && absl::EndsWithIgnoreCase(name, ".npz")) {
      files.push_back(entry.path());
    }
  }
  if (error) return absl::InvalidArgumentError(Printable(path) + ": " + error.message());
  if (files.empty()) {
    return absl::InvalidArgumentError(
        Printable(path) + ": it holds no .npz file\nsave each request with numpy.savez");
  }
  std::ranges::sort(files);
  return files;
}

absl::StatusOr<std::map<std::string, TensorData>> ReadSample(const std::string& file) {
  HONE_ASSIGN_OR_RETURN(const Bytes bytes, ReadFile(file));
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(source, ZIP_RDONLY, nullptr), zip_discard);
  if (archive == nullptr) zip_source_free(source);
  if (archive == nullptr || bytes.size() == 0) {
    return absl::InvalidArgumentError(
        Printable(file) +
        ": not an .npz file, or only part of one\nsave a request with numpy.savez(FILE, **inputs)");
  }
  std::map<std::string, TensorData> arrays;
  zip_stat_t entry;
  for (uint64_t index = 0; zip_stat_index(archive.get(), index, 0, &entry) == 0; ++index) {
    const std::string name(absl::StripSuffix(entry.name, ".npy"));
    const std::string label = absl::StrCat(file, ", array \"", name, "\"");
    HONE_ASSIGN_OR_RETURN(const Bytes contents, Extract(archive.get(), entry, bytes.size(), label));
    HONE_ASSIGN_OR_RETURN(arrays[name], ParseNpy(label, contents));
  }
  return arrays;
}

}  // namespace hone
