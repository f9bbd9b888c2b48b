#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/device.h"
#include "worker/local_worker.h"

namespace hone {

// The exit status of a child that could not get memory.
inline constexpr int kNoMemoryStatus = 12;

std::vector<std::string> TrialChildCommand(const LocalWorkerOptions& options);

// Call it first in main. If the process was started as a worker's child, this serves requests until
// the parent goes, and gives the exit status. Before an answer, the child may send a MeasureResult
// with only a warning, which names the process that it is waiting for.
std::optional<int> ServeTrials(int argc, char** argv, const DeviceOpener& open);

}  // namespace hone
