#include "cli/terminal/mix_report.h"

#include <map>

#include <nlohmann/json.hpp>
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "compiler/precision_name.h"

namespace hone {

void PrintMix(const v1::PrecisionMix& mix) {
  if (mix.lowest() == v1::PRECISION_FP32) return;
  Table table({"~layer", "precision", ">faster", ">?error alone"});
  std::map<v1::Precision, int> counts;
  for (const v1::PrecisionMix::Layer& layer : mix.layers()) {
    ++counts[layer.precision()];
    if (layer.name().empty()) continue;
    const bool is_lowered = layer.precision() != v1::PRECISION_FP32;
    table.AddRow({layer.name(), PrecisionName(layer.precision()),
                  is_lowered ? absl::StrFormat("%.2fx", layer.speedup()) : "",
                  layer.has_error() ? absl::StrFormat("%.2g", layer.error()) : ""});
  }
  if (!mix.layers().empty() && !mix.layers(0).name().empty()) {
    PrintLine("");
    table.Print();
    PrintLine("");
  }
  const auto counted = [](std::string* text, const auto& count) {
    absl::StrAppend(text, Counted(count.second, "layer"), " in ", PrecisionName(count.first));
  };
  PrintLine(counts.empty() ? "No layer has a lower precision"
                           : absl::StrJoin(counts, ", ", counted));
  if (mix.held_out() == 0) return;
  PrintLine(absl::StrFormat("Error: at most %.2g on %s held out, for a bound of %g", mix.error(),
                            Counted(mix.held_out(), "sample"), mix.max_error()));
}

void AddMixFields(const v1::PrecisionMix& mix, Json& object) {
  object["error"] = mix.has_max_error() ? Json(mix.error()) : Json();
  object["max_error"] = mix.has_max_error() ? Json(mix.max_error()) : Json();
  object["layers"] = Json::array();
  for (const v1::PrecisionMix::Layer& layer : mix.layers()) {
    object["layers"].push_back({{"key", layer.key()},
                                {"name", layer.name()},
                                {"precision", PrecisionName(layer.precision())},
                                {"speedup", layer.speedup() > 0 ? Json(layer.speedup()) : Json()},
                                {"error", layer.has_error() ? Json(layer.error()) : Json()}});
  }
}

}  // namespace hone
