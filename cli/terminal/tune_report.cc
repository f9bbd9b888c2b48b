#include "cli/terminal/tune_report.h"
#include "cli/terminal/mix_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/choice_source.h"

namespace hone {
namespace {

constexpr size_t kMostRows = 30;

std::string TimeOrDash(double seconds) { return seconds > 0 ? FormatSeconds(seconds) : "-"; }

}  // namespace

void PrintWarnings(const v1::TuneSummary& summary) {
  for (const std::string& warning : summary.warnings()) PrintNote("warning: " + Printable(warning));
}

void PrintSummary(const v1::TuneSummary& summary) {
  const auto& rows = summary.subgraphs();
  const auto seconds = [&](int i) { return rows[i].calls_per_request() * rows[i].tuned_seconds(); };
  std::vector<int> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), seconds);
  Table table({">#", "~operators", "~node", "~?extents", ">calls", ">default", ">tuned", ">?trials",
               ">?search", "?stopped"});
  for (const int i : std::span(order).first(std::min(order.size(), kMostRows))) {
    const auto& row = rows[i];
    table.AddRow({absl::StrCat(i), row.operators(), row.nodes().empty() ? "" : row.nodes(0),
                  ExtentsIn(row.label()), absl::StrCat(row.count()),
                  TimeOrDash(row.default_seconds()), TimeOrDash(row.tuned_seconds()),
                  absl::StrCat(row.trials()), absl::StrFormat("%.1f s", row.search_seconds()),
                  row.stop_reason()});
  }
  if (order.size() > kMostRows)
    table.AddRow({"", absl::StrCat("and ", order.size() - kMostRows, " more")});
  table.Print();
  ModuleTimes modules;
  for (const int i : order) modules.Add(rows[i].modules(), seconds(i));
  PrintModules(modules);
  PrintMix(summary.mix());

  PrintLine(absl::StrFormat("\n%s (%d cached) on %s", Counted(summary.subgraphs_size(), "subgraph"),
                            summary.subgraphs_cached(), Printable(summary.device_class())));
  PrintLine(absl::StrFormat("%s (%d failed) in %.1f s", Counted(summary.trials(), "trial"),
                            summary.trials_failed(), summary.search_seconds()));
  if (summary.tuned_seconds() > 0) {
    PrintLine(absl::StrFormat("%s: %s with default schedules, %s tuned (%.2fx)",
                              summary.timed_whole_model() ? "Whole model" : "Estimate",
                              FormatSeconds(summary.default_seconds()),
                              FormatSeconds(summary.tuned_seconds()),
                              summary.default_seconds() / summary.tuned_seconds()));
  }
  if (std::ranges::any_of(rows, [](const auto& row) { return row.stop_reason() == "cached"; })) {
    PrintLine("To search cached subgraphs further, give --budget or --trials.");
  }
}

Json SummaryJson(const v1::TuneSummary& summary) {
  Json details = Json::array();
  for (const auto& row : summary.subgraphs()) {
    details.push_back(
        {{"key", row.key()},
         {"label", row.label()},
         {"operators", row.operators()},
         {"nodes", std::vector(row.nodes().begin(), row.nodes().end())},
         {"modules", std::map<std::string, int>(row.modules().begin(), row.modules().end())},
         {"precision", row.precision()},
         {"count", row.count()},
         {"default_ms", 1e3 * row.default_seconds()},
         {"tuned_ms", 1e3 * row.tuned_seconds()},
         {"trials", row.trials()},
         {"search_seconds", row.search_seconds()},
         {"stop_reason", row.stop_reason()},
         {"source", SourceName(row.choice().source())},
         {"schedule", row.choice().schedule()}});
  }
  Json curve = Json::array();
  for (const auto& point : summary.curve()) {
    curve.push_back({point.search_seconds(), 1e3 * point.model_seconds()});
  }
  Json object = {{"device_class", summary.device_class()},
                 {"subgraphs", summary.subgraphs_size()},
                 {"subgraphs_cached", summary.subgraphs_cached()},
                 {"trials", summary.trials()},
                 {"trials_failed", summary.trials_failed()},
                 {"trials_noisy", summary.trials_noisy()},
                 {"search_seconds", summary.search_seconds()},
                 {"cost_model_seconds", summary.cost_model_seconds()},
                 {"default_ms", 1e3 * summary.default_seconds()},
                 {"tuned_ms", 1e3 * summary.tuned_seconds()},
                 {"timed_whole_model", summary.timed_whole_model()},
                 {"interrupted", summary.interrupted()},
                 {"warnings", std::vector(summary.warnings().begin(), summary.warnings().end())},
                 {"by_subgraph", std::move(details)},
                 {"curve", std::move(curve)}};
  AddMixFields(summary.mix(), object);
  return object;
}

}  // namespace hone
