#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/tuning.pb.h"
#include "tuner/task.h"

namespace hone {

// The schedule to build a refreshed task with, as ChooseSchedules describes.
absl::StatusOr<v1::Choice> Choose(const Task& task, const CostModel& model, Cache& cache);

}  // namespace hone
