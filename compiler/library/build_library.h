#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/class_labels.h"
#include "compiler/cpu/target.h"
#include "compiler/gpu/target.h"
#include "compiler/ir/ir_dump.h"
#include "compiler/model.h"
#include "hone/v1/precision.pb.h"

namespace hone {

struct LibraryOptions {
  Target target;
  int threads = 1;         // that the schedules were chosen for
  std::string name;        // the C name; empty for DefaultLibraryName(output)
  std::string model_hash;  // for the info
  // For the info: by task, where its schedule came from, such as "tuned". May be empty.
  std::vector<std::string> schedule_sources;
  IrDump dump;
  std::optional<gpu::Target> gpu;  // if the kernels run on one; then `target` is only the host
  v1::PrecisionMix mix;            // that the model was planned with, for the info
  OutputLabels labels;             // for the info
};

// The output's stem, with `_` for what C does not allow.
std::string DefaultLibraryName(const std::filesystem::path& output);

// Whether the name is a C identifier, the path can take a library, and the header would replace
// only one of Hone's, so that a command can refuse before it starts to tune. InvalidArgument if
// not.
absl::Status CheckLibraryOutput(const std::filesystem::path& output, const std::string& name);

// "out/net.h" for "out/net.so".
std::filesystem::path HeaderPath(const std::filesystem::path& output);

// Writes the library and its header, each whole or not at all. Every task of the plan needs a
// schedule. The same arguments give the same bytes. Thread-safe.
absl::Status BuildLibrary(const Model& model, const LibraryOptions& options,
                          const std::filesystem::path& output);

// Unimplemented if the plan keeps state or has trees.
absl::Status CheckSuitsGpus(const v1::Plan& plan);

}  // namespace hone
