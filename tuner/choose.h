#pragma once

#include <vector>

#include "tuner/task.h"

namespace hone {

// The schedule to build a refreshed task with, without timing anything: the cache's exact hit, else
// the best prediction among near hits, the default and the cost model's own favourite.
absl::StatusOr<v1::Choice> Choose(const Task& task, const CostModel& model, Cache& cache);

// The same for each task of a plan.
absl::StatusOr<std::vector<v1::Choice>> ChooseSchedules(const v1::Plan& plan,
                                                        const Backend& backend,
                                                        const v1::Device& device, Cache& cache);

std::vector<v1::Choice> ChoicesOf(const v1::TuneSummary& summary);

}  // namespace hone
