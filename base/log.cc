#include "base/log.h"

#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/time/clock.h"

namespace hone {
namespace {

using Json = nlohmann::ordered_json;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

void Log(const char* level, const char* event, LogFields fields) {
  Json line;
  line["time"] = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  line["level"] = level;
  line["event"] = event;
  for (const auto& [name, value] : fields) {
    line[name] = std::visit([](const auto& held) { return Json(held); }, value);
  }
  std::fputs((Dump(line) + "\n").c_str(), stderr);
}

}  // namespace

void LogInfo(const char* event, LogFields fields) { Log("info", event, fields); }
void LogWarning(const char* event, LogFields fields) { Log("warning", event, fields); }

std::string ValidUtf8(const std::string& text) { return Json::parse(Dump(text)); }

}  // namespace hone
