#pragma once

#include "cli/terminal/output.h"
#include "hone/v1/tuning.pb.h"

namespace hone {

// The warnings go to standard error; call this with either of the others.
void PrintWarnings(const v1::TuneSummary& summary);
void PrintSummary(const v1::TuneSummary& summary);
Json SummaryJson(const v1::TuneSummary& summary);

}  // namespace hone
