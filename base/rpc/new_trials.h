#pragma once

#include <algorithm>

#include "hone/v1/trial.pb.h"

namespace hone {

// Leaves out the schedules that were timed before.
inline int CountNewTrials(const v1::MeasureRequest& request, const v1::MeasureResult& result) {
  return std::max(result.batch().trials_size() - request.batch().repeats(), 0);
}

}  // namespace hone
