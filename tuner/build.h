#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/library/build_library.h"
#include "hone/v1/trial.pb.h"
#include "hone/v1/tuning.pb.h"
#include "store/cache.h"

namespace hone {

// A schedule for each task, without timing anything: the cache's exact hit, else the best
// prediction among near ones, the default and the cost model's own favourite.
absl::StatusOr<std::vector<v1::Choice>> ChooseSchedules(const v1::Plan& plan,
                                                        const v1::Device& device, Cache& cache);

std::vector<v1::Choice> ChoicesOf(const v1::TuneSummary& summary);

// Builds the library with one choice for each task. Sets the options' target, threads and info.
absl::Status BuildWithChoices(Model model, std::span<const v1::Choice> choices,
                              const v1::DeviceClass& device_class, LibraryOptions options,
                              const std::filesystem::path& output);

}  // namespace hone
