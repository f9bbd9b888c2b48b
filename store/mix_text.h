#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "hone/v1/precision.pb.h"

namespace hone {

// A mix as lines of a schedules file. Layers that keep their precision are left out.
std::string MixText(const v1::PrecisionMix& mix);

// Adds a line with these words to the mix, or gives false if it is of another kind.
absl::StatusOr<bool> ReadMixLine(std::span<const std::string> words, v1::PrecisionMix& mix);

}  // namespace hone
