#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags/build_flags.h"
#include "cli/flags/server_flags.h"

namespace hone {

struct TuneFlags : BuildFlags {
  std::optional<absl::Duration> budget;
  std::optional<int64_t> trials;
  std::optional<int64_t> seed;
  bool no_early_stop = false;
  std::string save_schedules;
  std::string report;

  ServerFlags server;  // the rest needs it
  std::vector<std::string> devices;
  std::optional<int64_t> priority;
  bool detach = false;
};

// Submits a job and, unless told to detach, follows it and fetches its libraries.
absl::Status TuneOnServer(const TuneFlags& flags);

}  // namespace hone
