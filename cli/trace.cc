#include "cli/trace.h"

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

namespace hone {

std::string TraceOf(const Json& info, const Json& rows) {
  std::map<int, const Json*> by_index;
  for (const Json& row : rows) by_index[row.at("index")] = &row;
  Json events = Json::array();
  const auto add = [&](const Json& name, double start, double length) -> Json& {
    return events.emplace_back(
        Json{{"name", name}, {"ph", "X"}, {"pid", 1}, {"tid", 1}, {"ts", start}, {"dur", length}});
  };
  add(info.at("name"), 0, 0);
  int64_t nanoseconds = 0;  // whole, so that rounding makes no two events overlap
  for (const Json& call : info.at("calls")) {
    for (const int index : call.at("subgraphs")) {
      if (!by_index.contains(index)) continue;
      const Json& row = *by_index[index];
      const int64_t length =
          std::llround(1e6 * row.at("ms").get<double>() / row.at("count").get<double>());
      Json& event = add(call.at("node"), static_cast<double>(nanoseconds) / 1e3,
                        static_cast<double>(length) / 1e3);
      event["cat"] = row.at("operators");
      event["args"] = {{"subgraph", index},
                       {"operators", row.at("operators")},
                       {"label", row.at("label")},
                       {"schedule", row.at("schedule")}};
      nanoseconds += length + 1;
    }
  }
  events[0]["dur"] = static_cast<double>(nanoseconds + 1) / 1e3;
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace hone
