#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/format.h"

namespace hone {

using Json = nlohmann::ordered_json;

// To standard output.
void PrintLine(const std::string& line);
void PrintJson(const Json& object);
// To standard error, after "hone: ".
void PrintNote(const std::string& line);

// Replaces control characters, so that a name from a model cannot steer the terminal.
std::string Printable(std::string text);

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
