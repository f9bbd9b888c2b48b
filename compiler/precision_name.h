#pragma once

#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "hone/v1/precision.pb.h"

namespace hone {

// As --precision takes it.
inline std::string PrecisionName(v1::Precision precision) {
  const std::string& name = v1::Precision_Name(precision);
  return absl::AsciiStrToLower(name.substr(name.find('_') + 1));
}

inline std::optional<v1::Precision> PrecisionNamed(const std::string& name) {
  v1::Precision precision = v1::PRECISION_FP32;
  const bool is_known = v1::Precision_Parse("PRECISION_" + absl::AsciiStrToUpper(name), &precision);
  return is_known ? std::optional(precision) : std::nullopt;
}

}  // namespace hone
