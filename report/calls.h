#pragma once

#include "hone/v1/tuning.pb.h"

namespace hone {

// How often a mean request runs the subgraph. A summary stored before size ranges has only a count.
inline double CallsPerRequest(const v1::TuneSummary::Subgraph& subgraph) {
  return subgraph.calls_per_request() > 0 ? subgraph.calls_per_request() : subgraph.count();
}

}  // namespace hone
