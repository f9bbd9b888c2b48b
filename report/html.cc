#include "report/html.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace hone {
namespace {

constexpr char kStyle[] = R"(
:root { color-scheme: light dark; --ink: #2a6fbb; --second: #e08a1e; --rule: #8884; }
@media (prefers-color-scheme: dark) { :root { --ink: #6fb0f5; } }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1140px; margin: 2em auto; padding: 0 1em; }
h1 { overflow-wrap: anywhere; } h2 { font-size: 1.05em; margin: 1.8em 0 .4em; }
.figures { display: flex; flex-wrap: wrap; gap: 0 2.5em; }
.figures b { display: block; font-size: 1.6em; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(290px, 1fr)); gap: 0 2em; }
.charts p { font-size: 13px; margin: .4em 0; } svg { max-width: 480px; }
.quiet { opacity: .65; } .warning { border-left: 3px solid var(--second); padding-left: .7em; }
svg text { font-size: 11px; fill: currentColor; } .grid { stroke: var(--rule); }
.leader { stroke: currentColor; stroke-width: .5; opacity: .5; }
.mark { paint-order: stroke; stroke: Canvas; stroke-width: 3px; font-weight: bold; }
polyline { fill: none; stroke: var(--second); stroke-width: 2; }
circle { fill: var(--ink); fill-opacity: .55; }
.wide { overflow-x: auto; } table { border-collapse: collapse; width: 100%; font-size: 13px; }
th, td { text-align: left; padding: .3em .6em; border-bottom: 1px solid var(--rule); }
td { white-space: nowrap; } .number { text-align: right; font-variant-numeric: tabular-nums; }
td.name { white-space: normal; overflow-wrap: anywhere; min-width: 12em; }
@media (min-width: 701px) { .stacked td.name { width: 28em; } }
td code { white-space: normal; font-size: 12px; }
@media (max-width: 700px) { .stacked td { display: block; white-space: normal; }
  .stacked td:first-child { border: 0; padding-bottom: 0; } }
.bar { display: inline-block; height: .7em; margin-right: .4em; background: var(--ink); }
.bar.second { background: var(--second); }
)";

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
      "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
      "<link rel=icon href=data:,><title>",
      EscapeHtml(title), "</title><style>", kStyle, "</style>\n<h1>", EscapeHtml(title), "</h1>\n",
      body, "\n</html>\n");
}

}  // namespace hone
