#pragma once

#include <string>

#include "cli/terminal/output.h"

namespace hone {

// One run in the Trace Event format, which Perfetto opens. `rows` are the subgraphs of `hone
// bench`. A library times subgraphs and not calls, so the calls of one share its time equally.
std::string TraceOf(const Json& info, const Json& rows);

}  // namespace hone
