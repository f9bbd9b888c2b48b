#include "cli/terminal/output.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace hone {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kLegibleWidth = 22;  // of a shortened cell
constexpr size_t kLeastWidth = 8;
constexpr size_t kWidthOfFiles = 120;

size_t TerminalWidth() {
  const char* given = std::getenv("COLUMNS");
  uint32_t columns = 0;
  if (given != nullptr && absl::SimpleAtoi(given, &columns) && columns > 0) {
    return std::min<size_t>(columns, UINT16_MAX);
  }
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                         : kWidthOfFiles;
}

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

size_t LengthOf(const std::string& text) { return std::ranges::count_if(text, StartsCharacter); }

// In the middle, since the names of nodes differ most at their ends.
std::string Shortened(const std::string& text, size_t width) {
  if (LengthOf(text) <= width) return text;
  std::vector<size_t> starts;
  for (size_t at = 0; at < text.size(); ++at) {
    if (StartsCharacter(text[at])) starts.push_back(at);
  }
  const size_t head = (width - 2) * 2 / 5;
  return text.substr(0, starts[head]) + ".." +
         text.substr(starts[starts.size() - (width - 2 - head)]);
}

}  // namespace

void PrintLine(const std::string& line) { std::printf("%s\n", line.c_str()); }

void PrintJson(const Json& object) {
  PrintLine(object.dump(2, ' ', false, Json::error_handler_t::replace));
}

void PrintNote(const std::string& line) { std::fprintf(stderr, "hone: %s\n", line.c_str()); }

std::string Printable(std::string text) {
  std::replace_if(text.begin(), text.end(), absl::ascii_iscntrl, '?');
  return text;
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    marks_.push_back(heading.substr(0, heading.find_first_not_of(">~?")));
    heading.erase(0, marks_.back().size());
  }
  rows_.push_back(std::move(headings));
}

void Table::AddRow(std::vector<std::string> cells) {
  cells.resize(marks_.size());
  for (std::string& cell : cells) cell = Printable(std::move(cell));
  rows_.push_back(std::move(cells));
}

std::vector<size_t> Table::Widths() const {
  std::vector<size_t> widths(marks_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], LengthOf(row[i]));
  }
  const size_t room = TerminalWidth() + kGap;
  const auto total = [&](size_t longest) {
    size_t sum = 0;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (widths[i] > 0) sum += (Has(i, '~') ? std::min(widths[i], longest) : widths[i]) + kGap;
    }
    return sum;
  };
  for (size_t i = widths.size(); i-- > 0 && total(kLegibleWidth) > room;) {
    if (Has(i, '?')) widths[i] = 0;
  }
  size_t longest = room;
  while (longest > kLeastWidth && total(longest) > room) --longest;
  for (size_t i = 0; i < widths.size(); ++i) {
    if (Has(i, '~')) widths[i] = std::min(widths[i], longest);
  }
  return widths;
}

void Table::Print() const {
  const std::vector<size_t> widths = Widths();
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = Shortened(row[i], widths[i]);
      const std::string padding(widths[i] - LengthOf(cell), ' ');
      absl::StrAppend(&line, Has(i, '>') ? padding + cell : cell + padding, std::string(kGap, ' '));
    }
    absl::StripTrailingAsciiWhitespace(&line);
    PrintLine(line);
  }
}

std::string OperatorsOf(const Json& subgraph) {
  const std::string label = subgraph.at("label");
  return subgraph.value("operators", label.substr(0, label.find(' ')));
}

std::string FirstNodeOf(const Json& subgraph) {
  return subgraph.contains("nodes") ? subgraph["nodes"].at(0) : subgraph.at("first_output");
}

void PrintModules(const ModuleTimes& times) {
  Table table({"~module", ">share"});
  const auto shares = times.Shares();
  for (const auto& [module, share] : shares) {
    table.AddRow({module, absl::StrFormat("%.0f%%", 100 * share)});
  }
  if (shares.empty()) return;
  PrintLine("");
  table.Print();
}

}  // namespace hone
