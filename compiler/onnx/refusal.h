#pragma once

#include <concepts>
#include <exception>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/dtype.h"
#include "compiler/ir/index/shape.h"

namespace hone::onnx {

// A name from a file, to be shown in quotes with its control characters escaped.
struct Quoted {
  std::string_view name;
};

// One part of a message.
struct Phrase {
  // NOLINTBEGIN(google-explicit-constructor)
  Phrase(const char* words) : text(words) {}
  Phrase(std::string_view words) : text(words) {}
  Phrase(std::string words) : text(std::move(words)) {}
  Phrase(std::integral auto number) : text(std::to_string(number)) {}
  Phrase(Quoted quoted);
  Phrase(DType type);
  Phrase(const Index& size);
  Phrase(const Shape& shape);
  Phrase(const std::vector<int64_t>& numbers);
  // NOLINTEND(google-explicit-constructor)

  std::string text;
};

std::string Join(std::initializer_list<Phrase> phrases);

// What stands for a run-time size in a phrase until `Sizes` puts in its name. No name from a file
// can look like it, as it has control characters.
std::string SizeMark(int id);
constexpr std::string_view kSizeMarkStart = "\x01";
constexpr std::string_view kSizeMarkEnd = "\x02";

// Whether it is UTF-8 without NUL, and so fits C strings, JSON and protos.
bool IsText(std::string_view name);
// Keeps text as it is, and writes control characters and stray bytes as \xNN.
std::string Printable(std::string_view name);
// The name as one word of a command that the user can paste.
std::string ShellWord(std::string_view name);

// Nearly every line of an operator can meet a bad model, also inside the body of a stage. So within
// this folder bad input is thrown, and `Refusable` turns it into a Status before it leaves.
struct Refusal : std::exception {
  Refusal(absl::StatusCode code, std::string message, std::set<int> sizes_to_bind = {},
          std::optional<int64_t> only_value = {})
      : code(code),
        message(std::move(message)),
        sizes_to_bind(std::move(sizes_to_bind)),
        only_value(only_value) {}
  const char* what() const noexcept override { return message.c_str(); }

  absl::StatusCode code;
  std::string message;
  bool names_node = false;
  std::set<int> sizes_to_bind;        // those whose ranges are in the way
  std::optional<int64_t> only_value;  // that the model takes for them
  std::string input_to_fix;           // one whose elements are in the way
  std::string input_to_shape;         // one whose rank is unknown
};

[[noreturn]] void Throw(absl::StatusCode code, std::initializer_list<Phrase> phrases);

// For input that is not valid.
template <typename... Phrases>
[[noreturn]] void Refuse(const Phrases&... phrases) {
  Throw(absl::StatusCode::kInvalidArgument, {phrases...});
}

template <typename... Phrases>
void Require(bool condition, const Phrases&... phrases) {
  if (!condition) Refuse(phrases...);
}

// For a valid model that Hone cannot compile.
template <typename... Phrases>
[[noreturn]] void Unsupported(const Phrases&... phrases) {
  Throw(absl::StatusCode::kUnimplemented, {phrases...});
}

// Runs `work`, and puts `subject` before the message of a refusal.
template <typename Work>
auto Refusable(std::string_view subject, const Work& work) -> absl::StatusOr<decltype(work())> {
  try {
    return work();
  } catch (const Refusal& refusal) {
    return absl::Status(refusal.code, Join({Printable(subject), ": ", refusal.message}));
  }
}

}  // namespace hone::onnx
