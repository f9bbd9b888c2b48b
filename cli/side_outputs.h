#pragma once

#include <functional>
#include <string>

#include "cli/flags/tune_flags.h"

namespace hone {

// The files that `hone tune` writes beside the library: the schedules and the report.

// Refuses an output that is one of the command's other files.
absl::Status CheckFilesAreDistinct(const TuneFlags& flags);
// That, and also those that cannot be written.
absl::Status CheckSideOutputs(const TuneFlags& flags);

// Writes those that the flags ask for. `name_file` gives the path for a flag's value.
absl::Status WriteSideOutputs(const TuneFlags& flags, const v1::TuneSummary& summary,
                              const v1::Device& device,
                              const std::function<std::string(const std::string&)>& name_file);

}  // namespace hone
