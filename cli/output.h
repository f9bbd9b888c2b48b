#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace hone {

using Json = nlohmann::ordered_json;

// To standard output.
void PrintLine(const std::string& line);
void PrintJson(const Json& object);
// To standard error, after "hone: ".
void PrintNote(const std::string& line);

// Replaces control characters, so that a name from a model cannot steer the terminal.
std::string Printable(std::string text);
// Three significant digits and a unit: "1.25 ms", "98.3 MB".
std::string FormatSeconds(double seconds);
std::string FormatBytes(double bytes);
// "1 trial", "2 trials".
std::string Counted(int64_t count, const std::string& noun);

class Table {
 public:
  // A heading that starts with '>' is of a column that is aligned right.
  explicit Table(std::vector<std::string> headings);
  void AddRow(std::vector<std::string> cells);
  void Print() const;

 private:
  std::vector<bool> aligned_right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace hone
