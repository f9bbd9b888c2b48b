#pragma once

#include <charconv>
#include <map>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/ir/index/shape.h"

namespace hone {

// By id.
using SizeRanges = std::map<int64_t, Range>;

// Reads what ToString writes of a list of indices over these variables and sizes.
absl::StatusOr<Indices> ParseIndices(std::string_view text, const Indices& variables,
                                     const SizeRanges& sizes);

// The whole text must be the number.
template <typename Number>
absl::StatusOr<Number> ParseNumber(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    return absl::InvalidArgumentError("expected a number");
  }
  return number;
}

}  // namespace hone
