#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <variant>

#include "absl/status/status.h"

namespace hone {

using LogFields = std::initializer_list<std::pair<const char*, std::variant<std::string, int64_t>>>;

// One JSON object on a line of standard error: time, level, event and the fields. Thread-safe.
void LogInfo(const char* event, LogFields fields = {});
void LogWarning(const char* event, LogFields fields = {});

// With U+FFFD for what is not UTF-8. A proto whose string holds anything else cannot be parsed.
std::string ValidUtf8(const std::string& text);
inline std::string MessageOf(const absl::Status& status) {
  return ValidUtf8(std::string(status.message()));
}

}  // namespace hone
