#include "compiler/onnx/file/model_file.h"

#include <algorithm>

#include "base/draft_file.h"
#include "compiler/onnx/refusal.h"

namespace hone::onnx {
namespace {

namespace fs = std::filesystem;
using std::string_view_literals::operator""sv;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
  std::string_view advice;
};

constexpr std::string_view kExportFromPytorch =
    "load it in PyTorch and export it with torch.onnx.export";
constexpr std::string_view kUnpack = "unpack it and give the .onnx file inside";

constexpr Signature kSignatures[] = {
    {0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint", kExportFromPytorch},
    {4, "TFL3", "a TFLite model", "convert it with: python -m tf2onnx.convert --tflite FILE"},
    {4, "ORTM", "an ONNX Runtime (.ort) model", "give the .onnx file that it was made from"},
    {8, "{\"", "a safetensors file of weights", kExportFromPytorch},
    {0, "\x89HDF", "an HDF5 (Keras) file",
     "convert it with: python -m tf2onnx.convert --keras FILE"},
    {0, "GGUF", "a GGUF model", "export the original model to ONNX"},
    {0, "\x93NUMPY", "a NumPy array", "give the model's .onnx file"},
    {0, "\177ELF", "a compiled library or program", "give the model's .onnx file"},
    {0, "PK\x03\x04", "a zip archive", kUnpack},
    {0, "\x1f\x8b", "a gzip archive", kUnpack},
    {257, "ustar\0"sv, "a tar archive", kUnpack},
    {0, "\x80", "a Python pickle, such as a PyTorch checkpoint", kExportFromPytorch},
    {0, "<", "a web page", "download the file itself, not the page that shows it"},
};

void RefuseOtherFormats(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 512);
  if (start.starts_with("PK") && start.find(".pkl") != std::string_view::npos) {
    Refuse("this is a PyTorch checkpoint, not an ONNX model\n", kExportFromPytorch);
  }
  for (const Signature& signature : kSignatures) {
    if (start.substr(std::min(signature.offset, start.size())).starts_with(signature.bytes)) {
      Refuse("this is ", signature.kind, ", not an ONNX model\n", signature.advice);
    }
  }
}

void CheckLocation(const std::string& location) {
  const fs::path path(location);
  const char* fault = nullptr;
  if (location.empty() || location.find('\0') != std::string::npos) {
    fault = "is not a file name";
  } else if (path.is_absolute()) {
    fault = "is an absolute path";
  } else if (std::find(path.begin(), path.end(), "..") != path.end()) {
    fault = "climbs out of the model's folder with \"..\"";
  }
  if (fault == nullptr) return;
  Refuse("the location of the weights file, ", Quoted{location}, ", ", fault,
         "\nsave the model again with its weights in its own folder");
}

// The side file's path without links; empty if it is missing. A model must not make Hone embed or
// upload just any file, so links may lead only within its folder, or to where the model's own link
// leads: Hugging Face's cache links both files into one folder.
fs::path LocateSideFile(const fs::path& model, const std::string& location) {
  CheckLocation(location);
  std::error_code error;
  const fs::path real = fs::canonical(FolderOf(model) / location, error);
  if (error == std::errc::no_such_file_or_directory) return {};
  Require(!error, "the weights file ", Quoted{location}, ": ", error.message());
  const fs::path folder = fs::canonical(FolderOf(model), error);
  const fs::path real_folder = fs::canonical(model, error).parent_path();
  const bool is_inside = !folder.empty() && std::ranges::mismatch(folder, real).in1 == folder.end();
  Require(is_inside || real.parent_path() == real_folder ||
              real == (real_folder / location).lexically_normal(),
          "the weights file ", Quoted{location}, " is behind a link out of the model's folder, to ",
          Quoted{real.native()}, "\nif that file is this model's weights, copy it into the folder");
  return real;
}

}  // namespace

Bytes ReadInputFile(const fs::path& path) {
  absl::StatusOr<Bytes> bytes = ReadFile(path);
  if (!bytes.ok()) {
    // Callers name the file in their own way.
    std::string cause(bytes.status().message());
    if (cause.starts_with(path.string() + ": ")) cause.erase(0, path.string().size() + 2);
    Throw(absl::IsNotFound(bytes.status()) ? absl::StatusCode::kNotFound
                                           : absl::StatusCode::kInvalidArgument,
          {cause});
  }
  Require(!bytes->view().starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself\nfetch the file with: git lfs pull");
  return *std::move(bytes);
}

ModelFile ReadModelFile(const fs::path& path) {
  ModelFile file{.stamp = FileStamp::Of(path), .bytes = ReadInputFile(path)};
  Require(file.bytes.size() > 0, "the file is empty\ndownload or export it again");
  try {
    file.model = ParseModel(file.bytes.view());
    Require(file.model.graph.has_value(),
            "not an ONNX model, or a truncated one: it has no graph\ndownload or export it again");
  } catch (const Refusal&) {
    RefuseOtherFormats(file.bytes.view());
    throw;
  }
  for (const std::string& location : file.model.side_files) LocateSideFile(path, location);
  return file;
}

SideFiles ReadSideFiles(const fs::path& path, const ModelFile& file) {
  SideFiles files;
  std::map<fs::path, FileStamp> stamps = {{path, file.stamp}};
  for (const std::string& location : file.model.side_files) {
    const fs::path real = LocateSideFile(path, location);
    stamps.emplace(real, FileStamp::Of(real));
    try {
      files[location] = ReadInputFile(real);
    } catch (const Refusal& refusal) {
      if (refusal.code == absl::StatusCode::kNotFound) {
        Throw(refusal.code, {"the weights file ", Quoted{location},
                             " is missing\ncopy or download it into the model's folder"});
      }
      Refuse("the weights file ", Quoted{location}, ": ", refusal.message);
    }
  }
  for (const auto& [read, stamp] : stamps) {
    Require(files.empty() || FileStamp::Of(read) == stamp,
            "it or its weights changed while they were being read\ntry again once all are written");
  }
  return files;
}

}  // namespace hone::onnx
