#include "cli/terminal/output.h"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace hone {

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
    aligned_right_.push_back(heading.starts_with('>'));
    if (aligned_right_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

void Table::AddRow(std::vector<std::string> cells) {
  cells.resize(aligned_right_.size());
  for (std::string& cell : cells) cell = Printable(std::move(cell));
  rows_.push_back(std::move(cells));
}

void Table::Print() const {
  std::vector<size_t> widths(aligned_right_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      absl::StrAppend(&line, aligned_right_[i] ? padding + row[i] : row[i] + padding, "  ");
    }
    absl::StripTrailingAsciiWhitespace(&line);
    PrintLine(line);
  }
}

}  // namespace hone
