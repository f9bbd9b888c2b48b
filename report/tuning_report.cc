#include "report/tuning_report.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/format.h"
#include "report/chart.h"
#include "report/rows.h"

namespace hone {
namespace {

// A subgraph with its number, which is the same in every table.
struct Row {
  int number;
  const v1::TuneSummary::Subgraph* subgraph;

  const v1::TuneSummary::Subgraph* operator->() const { return subgraph; }
};

constexpr double kLeastMarkedShare = 0.08;  // of the time; smaller dots have no room for a number

double SecondsIn(const Row& row) { return row->calls_per_request() * row->tuned_seconds(); }

std::string Title(const Row& row) {
  if (row->nodes().empty()) return row->label();
  return absl::StrCat(row->operators(), " at ", row->nodes(0));
}

// A subgraph that was never timed has no time.
std::string Time(double seconds) { return seconds > 0 ? FormatSeconds(seconds) : "-"; }

std::string Figures(const v1::TuneSummary& summary) {
  const auto figure = [](const std::string& value, const std::string& meaning) {
    return absl::StrCat("<p><b>", value, "</b>", meaning, "</p>");
  };
  const std::string basis = summary.timed_whole_model() ? "" : " (estimated)";
  std::string html = absl::StrCat(
      "<p class=quiet>", Counted(summary.subgraphs_size(), "subgraph"), " (",
      summary.subgraphs_cached(), " cached) on ", EscapeHtml(summary.device_class()),
      "</p><div class=figures>", figure(Time(summary.tuned_seconds()), "tuned" + basis),
      figure(Time(summary.default_seconds()), "by default" + basis),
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

Chart RooflineChart(const v1::TuneSummary& summary, std::span<const Row> rows,
                    double total_seconds) {
  Chart chart{.x = {"FLOPs for each byte", true}, .y = {"GFLOP/s", true}};
  const double peak = summary.peak_flops_per_second() / 1e9;
  const double bandwidth = summary.memory_bytes_per_second() / 1e9;
  const double ridge = peak / bandwidth;
  double least = ridge / 2;
  double most = ridge * 2;
  for (const Row& row : rows) {
    if (row->flops() <= 0 || row->tuned_seconds() <= 0) continue;
    const double intensity = row->flops() / row->bytes();
    const double speed = row->flops() / row->tuned_seconds() / 1e9;
    const double share = SecondsIn(row) / total_seconds;
    chart.points.push_back({intensity, speed, 2.5 + 12 * std::sqrt(share),
                            absl::StrFormat("%s: %.3g GFLOP/s", Title(row), speed),
                            share >= kLeastMarkedShare ? absl::StrCat(row.number) : ""});
    least = std::min(least, intensity);
    most = std::max(most, intensity);
  }
  chart.line = {{least, least * bandwidth}, {ridge, peak}, {most, peak}};
  return chart;
}

Chart Predictions(const v1::TuneSummary& summary) {
  Chart chart{.x = {"predicted time, over the best so far", true},
              .y = {"measured time, over the best so far", true}};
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

std::string Tables(std::span<const Row> rows, double total_seconds) {
  double searched = 0;
  for (const Row& row : rows) searched += row->search_seconds();
  std::string times;
  std::string schedules;
  for (const Row& row : rows) {
    const std::string start = absl::StrCat(
        "<tr><td class=name title='", EscapeHtml(absl::StrJoin(row->nodes(), "\n")),
        "'><span class=quiet>", row.number, "</span> <b>", EscapeHtml(row->operators()),
        "</b> <span class=quiet>", EscapeHtml(ExtentsIn(row->label())), "</span> <br>",
        EscapeHtml(row->nodes().empty() ? "" : row->nodes(0)));
    absl::StrAppendFormat(&times,
                          "%s<td class=number>%d<td class=number>%s<td class=number>%s%s%s"
                          "<td class=number>%d<td>%s",
                          start, row->count(), Time(row->default_seconds()),
                          Time(row->tuned_seconds()), Bar(SecondsIn(row), total_seconds, ""),
                          Bar(row->search_seconds(), searched, "second"), row->trials(),
                          EscapeHtml(row->stop_reason()));
    absl::StrAppend(&schedules, start, "<td><code>", EscapeHtml(row->choice().schedule()),
                    "</code>");
  }
  return absl::StrCat(
      "<h2>Time and budget by subgraph</h2><div class=wide><table><tr><th>subgraph"
      "<th class=number>calls<th class=number>default<th class=number>tuned"
      "<th>share of the model<th>share of the search<th class=number>trials<th>stopped",
      times, "</table></div><h2>Winning schedules</h2><div class=wide><table class=stacked>",
      schedules, "</table></div>");
}

std::string Modules(std::span<const Row> rows) {
  ModuleTimes times;
  for (const Row& row : rows) times.Add(row->modules(), SecondsIn(row));
  std::string html;
  for (const auto& [module, share] : times.Shares()) {
    absl::StrAppend(&html, "<tr><td class=name>", EscapeHtml(module), Bar(share, 1, ""));
  }
  if (html.empty()) return "";
  return "<h2>Time by module</h2><div class=wide><table style='width: auto'>" + html +
         "</table></div>";
}

std::string Panel(const char* heading, const Chart& chart, const char* caption) {
  return absl::StrCat("<div><h2>", heading, "</h2>", chart.Svg(), "<p class=quiet>", caption,
                      "</p></div>");
}

}  // namespace

std::string ReportHtml(const v1::TuneSummary& summary) {
  std::vector<Row> rows;
  for (int i = 0; i < summary.subgraphs_size(); ++i) rows.push_back({i, &summary.subgraphs(i)});
  std::ranges::sort(rows, std::greater(), SecondsIn);
  double total_seconds = 0;
  for (const Row& row : rows) total_seconds += SecondsIn(row);
  return absl::StrCat(
      Figures(summary), "<div class=charts>",
      Panel("Latency against tuning time", Curve(summary),
            "Each step is a measured gain in one subgraph. They are timed alone, so their sum is "
            "not quite the model's time."),
      Panel("Predicted against measured", Predictions(summary),
            "Each dot is a trial. Those on the line were predicted exactly."),
      Panel("Subgraphs on the roofline of fp32", RooflineChart(summary, rows, total_seconds),
            "Larger dots take more of the time, and have their row's number. A dot is above the "
            "line if its data stays in a cache, or its algorithm needs fewer multiplications."),
      "</div>", Modules(rows), Tables(rows, total_seconds));
}

}  // namespace hone
