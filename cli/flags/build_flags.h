#pragma once

#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "cli/flags/flags.h"
#include "cli/flags/precision_flags.h"
#include "cli/terminal/output.h"
#include "compiler/cpu/target.h"
#include "compiler/model.h"
#include "hone/v1/trial.pb.h"
#include "hone/v1/tuning.pb.h"
#include "store/cache.h"

namespace hone {

// An empty path means the default. With `create` off, a missing file reads as an empty cache.
absl::StatusOr<Cache> OpenCache(const std::string& path, bool create);

// Refuses an output that would replace `file`, whose `role` is such as "the model".
absl::Status CheckIsNot(const std::string& output, const std::string& file, const char* role);
// The same for a cache, given as to OpenCache, and the files that SQLite keeps beside it.
absl::Status CheckIsNoCacheFile(const std::string& output, const std::string& cache);

// What to build for.
struct DeviceFlags {
  void AddTo(Command& command);
  absl::StatusOr<v1::Device> Describe() const;

  std::string target;  // empty for the host
  std::optional<int64_t> threads;
  std::optional<int64_t> gpu;
};

struct LoadedModel {
  Model model;
  std::string hash;
  v1::PrecisionMix mix;
  OutputLabels labels;
};

// Gives the precisions for an optimised graph, of a model with this hash.
using MixSource =
    std::function<absl::StatusOr<v1::PrecisionMix>(const Graph&, const std::string& hash)>;
MixSource MixChosenFor(MixRequest request);

absl::StatusOr<LoadedModel> LoadModel(const std::string& path, const ModelFlags& model_flags,
                                      const MixSource& mix_source = {}, const IrDump& dump = {});

// What `tune` and `compile` share.
struct BuildFlags {
  void AddTo(Command& command);

  // Refuses an output that cannot be written, or that is one of the command's other files.
  absl::Status CheckOutput() const;
  absl::Status CheckIsNoInput(const std::string& path) const;
  absl::StatusOr<LoadedModel> Load(const MixSource& mix_source) const;
  absl::Status Build(LoadedModel loaded, std::span<const v1::Choice> choices,
                     const v1::DeviceClass& device_class) const;

  std::string model;
  std::string output;
  ModelFlags model_flags;
  PrecisionFlags precision;
  DeviceFlags device;
  std::string name;
  std::string cache;
  std::string dump_ir;
  bool json = false;
};

// The fields library, header and library_bytes, and the line that says the same.
void AddLibraryFields(const std::string& output, Json& object);
std::string WroteLine(const std::string& output);

}  // namespace hone
