#pragma once

#include <span>

#include "compiler/library/build_library.h"
#include "hone/v1/trial.pb.h"
#include "hone/v1/tuning.pb.h"

namespace hone {

// Builds the library with one choice for each task. Sets the options' target, threads and sources.
absl::Status BuildWithChoices(Model model, std::span<const v1::Choice> choices,
                              const v1::DeviceClass& device_class, LibraryOptions options,
                              const std::filesystem::path& output);

}  // namespace hone
