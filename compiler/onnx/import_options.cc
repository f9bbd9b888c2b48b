#include <algorithm>
#include <optional>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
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

template <typename T>
TensorData ScalarOf(DType type, T value) {
  return {type, {}, Bytes::Copy(&value, sizeof value)};
}

std::optional<TensorData> ParseNumber(const std::string& text) {
  if (int64_t whole; absl::SimpleAtoi(text, &whole)) return ScalarOf(DType::kInt64, whole);
  if (uint64_t whole; absl::SimpleAtoi(text, &whole)) return ScalarOf(DType::kUint64, whole);
  if (double real; absl::SimpleAtod(text, &real)) return ScalarOf(DType::kFloat64, real);
  for (const bool truth : {false, true}) {
    if (absl::EqualsIgnoreCase(text, truth ? "true" : "false"))
      return ScalarOf(DType::kBool, truth);
  }
  return std::nullopt;
}

// Names and paths may both hold "=", so it splits at the first that a number or a file follows.
std::pair<std::string, TensorData> ParseConstant(const std::string& binding,
                                                 const TensorReader& read) {
  for (size_t at = binding.find('=', 1); at != std::string::npos; at = binding.find('=', at + 1)) {
    const std::string value = binding.substr(at + 1);
    if (const auto number = ParseNumber(value)) return {binding.substr(0, at), *number};
    if (value.empty()) break;
    const absl::StatusOr<TensorData> tensor = read(value);
    if (tensor.ok()) return {binding.substr(0, at), *tensor};
    Require(absl::IsNotFound(tensor.status()), std::string(tensor.status().message()));
  }
  onnx::Refuse(Quoted{binding},
               " should be an input's name, \"=\", and a number or an existing file",
               "\nfor example: sr=16000 or style=voice.npy");
}

std::map<std::string, TensorData> ParseConstants(std::span<const std::string> bindings,
                                                 const TensorReader& read) {
  std::map<std::string, TensorData> constants;
  for (const std::string& binding : bindings) {
    const auto [place, is_new] = constants.insert(ParseConstant(binding, read));
    Require(is_new, Quoted{place->first}, " is given twice");
  }
  return constants;
}

}  // namespace

absl::StatusOr<ImportOptions> ParseImportOptions(const ImportFlags& flags,
                                                 const TensorReader& read) {
  using onnx::Refusable;
  // Only the model can say whether a comma or an "=" in these is part of a name.
  ImportOptions options{.outputs = flags.outputs, .states = flags.states};
  HONE_ASSIGN_OR_RETURN(options.dims, Refusable("--dim", [&] { return ParseDims(flags.dims); }));
  HONE_ASSIGN_OR_RETURN(options.shapes,
                        Refusable("--shape", [&] { return ParseShapes(flags.shapes); }));
  HONE_ASSIGN_OR_RETURN(options.typical,
                        Refusable("--typical", [&] { return ParseTypical(flags.typical); }));
  HONE_ASSIGN_OR_RETURN(options.constants, Refusable("--constant", [&] {
                          return ParseConstants(flags.constants, read);
                        }));
  return options;
}

}  // namespace hone
