#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/file.h"
#include "compiler/onnx/file/messages.h"

namespace hone::onnx {

// Refuses a Git LFS pointer. Messages leave out the path.
Bytes ReadInputFile(const std::filesystem::path& path);

// A model and the memory that it points into.
struct ModelFile {
  FileStamp stamp;
  Bytes bytes;
  ModelProto model;

  const GraphProto& graph() const { return *model.graph; }  // NOLINT: ReadModelFile checks it
};

// Says what else a file is if it is not ONNX. Checks where the side files are, but opens none.
ModelFile ReadModelFile(const std::filesystem::path& path);

// By the location that the model gives.
using SideFiles = std::map<std::string, Bytes>;

// They are beside the path as given, also if that is a symbolic link. Refuses if any of them, or
// the model, has changed by the time that all are read.
SideFiles ReadSideFiles(const std::filesystem::path& path, const ModelFile& file);

}  // namespace hone::onnx
