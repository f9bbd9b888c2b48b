#pragma once

#include <string>

#include "hone/v1/tuning.pb.h"
#include "report/html.h"

namespace hone {

// The charts and tables of one run, as part of a page's body.
std::string ReportHtml(const v1::TuneSummary& summary);

}  // namespace hone
