#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags/command.h"
#include "compiler/onnx/import.h"

namespace hone {

// Flags that several commands share.

Argument JsonFlag(bool& json);
Argument ThreadsFlag(std::optional<int64_t>& threads);
Argument TargetFlag(std::string& target);
Argument GpuFlag(std::optional<int64_t>& gpu);  // leaves the default, which should be "host"
Argument CacheFlag(std::string& path);          // empty means DefaultCachePath()

// How to read a model.
struct ModelFlags : ImportFlags {
  void AddTo(Command& command);
  absl::StatusOr<ImportOptions> Parse() const;
  // The files that they may name.
  std::vector<std::string> Files() const;

  std::string samples;
};

}  // namespace hone
