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
Argument TargetFlag(std::string& target);  // leaves the default, which should be "host"
Argument CacheFlag(std::string& path);     // empty means DefaultCachePath()

// The values that ParseImportOptions takes.
struct ShapeFlags {
  void AddTo(Command& command);
  absl::StatusOr<ImportOptions> Parse() const;

  std::vector<std::string> dims;
  std::vector<std::string> shapes;
  std::vector<std::string> outputs;
  std::vector<std::string> typical;
};

}  // namespace hone
