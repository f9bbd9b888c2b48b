#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/format.h"
#include "report/rows.h"

namespace hone {

using Json = nlohmann::ordered_json;

// To standard output.
void PrintLine(const std::string& line);
void PrintJson(const Json& object);
// To standard error, after "hone: ".
void PrintNote(const std::string& line);

// Replaces control characters, so that a name from a model cannot steer the terminal.
std::string Printable(std::string text);

// Fits the width of the terminal, or $COLUMNS.
class Table {
 public:
  // A heading may start with marks: '>' aligns the column right, '~' lets its cells be shortened,
  // and '?' lets it be left out.
  explicit Table(std::vector<std::string> headings);
  void AddRow(std::vector<std::string> cells);
  void Print() const;

 private:
  bool Has(size_t column, char mark) const {
    return marks_[column].find(mark) != std::string::npos;
  }
  // 0 for a column that is left out.
  std::vector<size_t> Widths() const;

  std::vector<std::string> marks_;
  std::vector<std::vector<std::string>> rows_;
};

// Of a subgraph in a library's info. Hone 0.1.0 wrote only a label and the first output.
std::string OperatorsOf(const Json& subgraph);
std::string FirstNodeOf(const Json& subgraph);

// A table after an empty line, if the model has several.
void PrintModules(const ModuleTimes& times);

}  // namespace hone
