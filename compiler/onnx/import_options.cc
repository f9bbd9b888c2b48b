#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "compiler/onnx/import.h"
#include "compiler/onnx/refusal.h"

namespace hone {
namespace {

using onnx::Quoted;
using onnx::Require;

// A name may hold "=", and a size cannot.
std::pair<std::string, std::string> SplitBinding(const std::string& text, const char* example) {
  const size_t equals = text.rfind('=');
  Require(equals != std::string::npos && equals > 0, Quoted{text}, " should look like ", example);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

Range ParseRange(const std::string& text, const std::string& binding) {
  const std::vector<std::string> ends = absl::StrSplit(text, "..");
  Range range{0, kOpenSize};
  const bool is_open = ends.size() == 2 && ends.back().empty();
  Require(ends.size() <= 2 && absl::SimpleAtoi(ends.front(), &range.min) &&
              (is_open || absl::SimpleAtoi(ends.back(), &range.max)) && range.min >= 0 &&
              range.min <= range.max,
          "in ", Quoted{binding}, ", ", Quoted{text},
          " is not a size: give a whole number from 0 up, or a range such as 1..512 or 1..");
  return range;
}

bool Same(Range a, Range b) { return a.min == b.min && a.max == b.max; }

std::map<std::string, Range> ParseDims(std::span<const std::string> bindings) {
  std::map<std::string, Range> dims;
  for (const std::string& binding : bindings) {
    const auto [name, size] = SplitBinding(binding, "batch_size=1");
    const Range range = ParseRange(size, binding);
    Require(Same(dims.emplace(name, range).first->second, range), Quoted{name},
            " is given two different sizes");
  }
  return dims;
}

std::map<std::string, std::vector<Range>> ParseShapes(std::span<const std::string> bindings) {
  std::map<std::string, std::vector<Range>> shapes;
  for (const std::string& binding : bindings) {
    const auto [name, sizes] = SplitBinding(binding, "input=1x3x224x224");
    std::vector<Range> shape;
    if (!sizes.empty()) {
      for (const auto size : absl::StrSplit(sizes, 'x')) {
        shape.push_back(ParseRange(std::string(size), binding));
      }
    }
    Require(std::ranges::equal(shapes.emplace(name, shape).first->second, shape, Same),
            Quoted{name}, " is given two different shapes");
  }
  return shapes;
}

std::map<std::string, std::vector<int64_t>> ParseTypical(std::span<const std::string> bindings) {
  std::map<std::string, std::vector<int64_t>> typical;
  for (const std::string& binding : bindings) {
    const auto [name, values] = SplitBinding(binding, "sequence_length=14,37");
    for (const auto text : absl::StrSplit(values, ',')) {
      Require(absl::SimpleAtoi(text, &typical[name].emplace_back()), "in ", Quoted{binding}, ", ",
              Quoted{std::string(text)}, " is not a size: give whole numbers, such as 14,37");
    }
  }
  return typical;
}

}  // namespace

absl::StatusOr<ImportOptions> ParseImportOptions(std::span<const std::string> dims,
                                                 std::span<const std::string> shapes,
                                                 std::span<const std::string> outputs,
                                                 std::span<const std::string> typical) {
  const auto parsed_dims = onnx::Refusable("--dim", [&] { return ParseDims(dims); });
  if (!parsed_dims.ok()) return parsed_dims.status();
  const auto parsed_shapes = onnx::Refusable("--shape", [&] { return ParseShapes(shapes); });
  if (!parsed_shapes.ok()) return parsed_shapes.status();
  const auto parsed_typical = onnx::Refusable("--typical", [&] { return ParseTypical(typical); });
  if (!parsed_typical.ok()) return parsed_typical.status();
  // Only the model can say whether a comma is part of a name.
  return ImportOptions{
      *parsed_dims, *parsed_shapes, {outputs.begin(), outputs.end()}, *parsed_typical};
}

}  // namespace hone
