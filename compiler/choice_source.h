#pragma once

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "hone/v1/tuning.pb.h"

namespace hone {

// "tuned", "predicted" or "default".
inline std::string SourceName(v1::Choice::Source source) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Choice::Source_Name(source), "SOURCE_"));
}

}  // namespace hone
