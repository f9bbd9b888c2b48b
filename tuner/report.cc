#include "tuner/report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tuner/calls.h"
#include "tuner/chart.h"

namespace hone {
namespace {

using Row = v1::TuneSummary::Subgraph;

constexpr char kStyle[] = R"(
:root { color-scheme: light dark; --ink: #2a6fbb; --second: #e08a1e; --rule: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; padding: 0 1em; }
h1 { overflow-wrap: anywhere; } h2 { font-size: 1.05em; margin: 1.8em 0 .4em; }
.figures, .charts { display: flex; flex-wrap: wrap; gap: 0 2.5em; }
.figures b { display: block; font-size: 1.6em; } .charts > div { flex: 0 1 500px; }
.quiet { opacity: .65; } .warning { border-left: 3px solid var(--second); padding-left: .7em; }
svg text { font-size: 11px; fill: currentColor; } .grid { stroke: var(--rule); }
polyline { fill: none; stroke: var(--second); stroke-width: 2; }
circle { fill: var(--ink); fill-opacity: .55; }
.wide { overflow-x: auto; } table { border-collapse: collapse; width: 100%; font-size: 13px; }
th, td { text-align: left; padding: .3em .6em; border-bottom: 1px solid var(--rule); }
td { white-space: nowrap; } .number { text-align: right; font-variant-numeric: tabular-nums; }
td code { white-space: normal; font-size: 12px; }
.bar { display: inline-block; height: .7em; margin-right: .4em; background: var(--ink); }
.bar.second { background: var(--second); }
)";

double SecondsIn(const Row& row) { return CallsPerRequest(row) * row.tuned_seconds(); }

std::string Figures(const v1::TuneSummary& summary) {
  const auto figure = [](const std::string& value, const std::string& meaning) {
    return absl::StrCat("<p><b>", value, "</b>", meaning, "</p>");
  };
  const std::string basis = summary.timed_whole_model() ? "" : " (estimated)";
  std::string html = absl::StrCat(
      "<p class=quiet>", summary.subgraphs_size(), " subgraphs (", summary.subgraphs_cached(),
      " cached) on ", EscapeHtml(summary.device_class()), "</p><div class=figures>",
      figure(absl::StrFormat("%.4g ms", 1e3 * summary.tuned_seconds()), "tuned" + basis),
      figure(absl::StrFormat("%.4g ms", 1e3 * summary.default_seconds()), "by default" + basis),
      figure(absl::StrCat(summary.trials()),
             absl::StrCat("trials, ", summary.trials_failed(), " failed")),
      figure(absl::StrFormat("%.1f s", summary.search_seconds()), "of search"), "</div>");
  for (const std::string& warning : summary.warnings()) {
    absl::StrAppend(&html, "<p class=warning>", EscapeHtml(warning), "</p>");
  }
  return html;
}

Chart Curve(const v1::TuneSummary& summary) {
  Chart chart{.x = {"seconds of search"}, .y = {"sum over the subgraphs, ms"}};
  for (const auto& point : summary.curve()) {
    if (!chart.line.empty()) chart.line.push_back({point.search_seconds(), chart.line.back().y});
    chart.line.push_back({point.search_seconds(), 1e3 * point.model_seconds()});
  }
  return chart;
}

Chart RooflineChart(const v1::TuneSummary& summary, double total_seconds) {
  Chart chart{.x = {"FLOPs for each byte", true}, .y = {"GFLOP/s", true}};
  const double peak = summary.peak_flops_per_second() / 1e9;
  const double bandwidth = summary.memory_bytes_per_second() / 1e9;
  const double ridge = peak / bandwidth;
  double least = ridge / 2;
  double most = ridge * 2;
  for (const Row& row : summary.subgraphs()) {
    if (row.flops() <= 0 || row.tuned_seconds() <= 0) continue;
    const double intensity = row.flops() / row.bytes();
    chart.points.push_back({intensity, row.flops() / row.tuned_seconds() / 1e9,
                            2.5 + 14 * std::sqrt(SecondsIn(row) / total_seconds), row.label()});
    least = std::min(least, intensity);
    most = std::max(most, intensity);
  }
  chart.line = {{least, least * bandwidth}, {ridge, peak}, {most, peak}};
  return chart;
}

Chart Predictions(const v1::TuneSummary& summary) {
  Chart chart{.x = {"predicted time, over the best so far", true}, .y = {"measured", true}};
  float least = 1;
  float most = 1;
  for (const auto& prediction : summary.predictions()) {
    chart.points.push_back({prediction.predicted(), prediction.measured()});
    least = std::min(least, prediction.predicted());
    most = std::max(most, prediction.predicted());
  }
  if (!chart.points.empty()) chart.line = {{least, least}, {most, most}};
  return chart;
}

std::string Bar(double part, double whole, const char* kind) {
  const double share = whole > 0 ? part / whole : 0;
  return absl::StrFormat("<td><span class='bar %s' style='width: %.0fpx'></span>%.0f%%</td>", kind,
                         120 * share, 100 * share);
}

std::string Tables(const v1::TuneSummary& summary, double total_seconds) {
  std::vector<Row> rows(summary.subgraphs().begin(), summary.subgraphs().end());
  std::ranges::sort(rows, std::greater(), SecondsIn);
  double searched = 0;
  for (const Row& row : rows) searched += row.search_seconds();
  std::string times;
  std::string schedules;
  for (const Row& row : rows) {
    const std::string start = "<tr><td>" + EscapeHtml(row.label()) + "</td>";
    absl::StrAppendFormat(&times,
                          "%s<td class=number>%d<td class=number>%.3f<td class=number>%.3f%s%s"
                          "<td class=number>%d<td>%s",
                          start, row.count(), 1e3 * row.default_seconds(),
                          1e3 * row.tuned_seconds(), Bar(SecondsIn(row), total_seconds, ""),
                          Bar(row.search_seconds(), searched, "second"), row.trials(),
                          EscapeHtml(row.stop_reason()));
    absl::StrAppend(&schedules, start, "<td><code>", EscapeHtml(row.choice().schedule()),
                    "</code>");
  }
  return absl::StrCat(
      "<h2>Time and budget by subgraph</h2><div class=wide><table><tr><th>subgraph"
      "<th class=number>calls<th class=number>default ms<th class=number>tuned ms"
      "<th>share of the model<th>share of the search<th class=number>trials<th>stopped",
      times, "</table></div><h2>Winning schedules</h2><div class=wide><table>", schedules,
      "</table></div>");
}

}  // namespace

std::string EscapeHtml(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string HtmlPage(const std::string& title, const std::string& body) {
  return absl::StrCat(
      "<!doctype html>\n<html lang=en><meta charset=utf-8>"
      "<meta name=viewport content='width=device-width'>"
      "<meta http-equiv=Content-Security-Policy "
      "content=\"default-src 'none'; style-src 'unsafe-inline'\"><title>",
      EscapeHtml(title), "</title><style>", kStyle, "</style>\n<h1>", EscapeHtml(title), "</h1>\n",
      body, "\n</html>\n");
}

std::string ReportHtml(const v1::TuneSummary& summary) {
  double total_seconds = 0;
  for (const Row& row : summary.subgraphs()) total_seconds += SecondsIn(row);
  return absl::StrCat(
      Figures(summary), "<div class=charts><div><h2>Latency against tuning time</h2>",
      Curve(summary).Svg(), "</div><div><h2>Predicted against measured</h2>",
      Predictions(summary).Svg(), "</div><div><h2>Subgraphs on the roofline</h2>",
      RooflineChart(summary, total_seconds).Svg(),
      "<p class=quiet>Larger dots take more of the model's time. A dot is above the line if its "
      "data stays in a cache, or its algorithm needs fewer multiplications.</p></div></div>",
      Tables(summary, total_seconds));
}

}  // namespace hone
