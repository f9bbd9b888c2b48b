#pragma once

#include "cli/flags/command.h"

namespace hone {

// Each is defined in the file of its name, and listed in main.cc.
Command TuneCommand();
Command CompileCommand();
Command InspectCommand();
Command RunCommand();
Command VerifyCommand();
Command BenchCommand();
Command CacheCommand();
Command ServerCommand();
Command WorkerCommand();
Command DevicesCommand();
Command JobsCommand();

}  // namespace hone
