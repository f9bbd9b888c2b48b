#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/cpu/test_bench.h"
#include "worker/local_worker.h"

namespace hone {

// The exit status of a child that could not get memory.
inline constexpr int kNoMemoryStatus = 12;

std::vector<std::string> TrialChildCommand(const LocalWorkerOptions& options);

// Before it answers a request, the child may send a MeasureResult with only a warning, which says
// whom it is waiting for.
//
// Call it first in main. If the process was started as a worker's child, this serves requests until
// the parent goes, and gives the exit status. By default it compiles with CompileKernel.
std::optional<int> ServeTrials(int argc, char** argv, KernelCompiler compiler = {});

}  // namespace hone
