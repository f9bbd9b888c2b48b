#pragma once

#include <concepts>
#include <exception>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/dtype.h"
#include "compiler/ir/index.h"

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

// Whether it is UTF-8 without NUL, and so fits C strings, JSON and protos.
bool IsText(std::string_view name);
// Keeps text as it is, and writes control characters and stray bytes as \xNN.
std::string Printable(std::string_view name);
// The name as one word of a command that the user can paste.
std::string ShellWord(std::string_view name);

// Nearly every line of an operator can meet a bad model, also inside the body of a stage. So within
// this folder bad input is thrown, and `Refusable` turns it into a Status before it leaves.
struct Refusal : std::exception {
  Refusal(absl::StatusCode code, std::string message) : code(code), message(std::move(message)) {}
  const char* what() const noexcept override { return message.c_str(); }

  absl::StatusCode code;
  std::string message;
  bool names_node = false;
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
