#include "cli/flags/command.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace hone {
namespace {

absl::Status Expected(const std::string& what, const std::string& text) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", not \"", text, "\""));
}

std::optional<double> ParseAmount(absl::string_view text) {
  double amount = 0;
  if (!absl::SimpleAtod(text, &amount) || !std::isfinite(amount) || amount < 0) return std::nullopt;
  return amount;
}

std::optional<absl::Duration> ParseTime(const std::string& text) {
  absl::string_view number = text;
  const absl::Duration unit =
      absl::ConsumeSuffix(&number, "d") ? absl::Hours(24) : absl::Seconds(1);
  absl::Duration time;
  if (const std::optional<double> amount = ParseAmount(number)) {
    time = *amount * unit;
  } else if (!absl::ParseDuration(text, &time)) {
    return std::nullopt;
  }
  if (time < absl::ZeroDuration() || time == absl::InfiniteDuration()) return std::nullopt;
  return time;
}

std::optional<int64_t> ParseBytes(const std::string& text) {
  const std::string upper = absl::AsciiStrToUpper(text);
  absl::string_view number = absl::StripSuffix(upper, "B");
  const size_t prefix =
      number.empty() ? std::string::npos : std::string("KMGT").find(number.back());
  if (prefix != std::string::npos) number.remove_suffix(1);
  const double unit = prefix == std::string::npos ? 1 : std::pow(1024.0, prefix + 1);
  const std::optional<double> amount = ParseAmount(number);
  if (!amount || *amount * unit < 1 || *amount * unit > 1e18) return std::nullopt;
  return static_cast<int64_t>(*amount * unit);
}

}  // namespace

Argument Positional(std::string name, std::string help, std::string& value) {
  return Required(Text(std::move(name), "", std::move(help), value));
}

Argument Switch(std::string names, std::string help, bool& value) {
  return {std::move(names), "", std::move(help), [&value](const std::string&) {
            value = true;
            return absl::OkStatus();
          }};
}

Argument Text(std::string names, std::string value_name, std::string help, std::string& value) {
  return {std::move(names), std::move(value_name), std::move(help),
          [&value](const std::string& text) {
            value = text;
            return text.empty() ? absl::InvalidArgumentError("is empty") : absl::OkStatus();
          }};
}

Argument TextList(std::string names, std::string value_name, std::string help,
                  std::vector<std::string>& values) {
  return {.names = std::move(names),
          .value_name = std::move(value_name),
          .help = std::move(help),
          .set =
              [&values](const std::string& text) {
                values.push_back(text);
                return absl::OkStatus();
              },
          .repeats = true};
}

Argument Integer(std::string names, std::string help, int64_t min, int64_t max,
                 std::optional<int64_t>& value) {
  return {std::move(names), "N", std::move(help), [&value, min, max](const std::string& text) {
            int64_t number = 0;
            if (!absl::SimpleAtoi(text, &number) || number < min || number > max) {
              return Expected(absl::StrCat("a whole number from ", min, " to ", max), text);
            }
            value = number;
            return absl::OkStatus();
          }};
}

Argument PositiveNumber(std::string names, std::string help, double& value) {
  return {std::move(names), "X", std::move(help), [&value](const std::string& text) {
            value = ParseAmount(text).value_or(0);
            return value > 0 ? absl::OkStatus() : Expected("a positive number", text);
          }};
}

Argument Duration(std::string names, std::string help, std::optional<absl::Duration>& value) {
  return {std::move(names), "TIME", std::move(help), [&value](const std::string& text) {
            value = ParseTime(text);
            return value ? absl::OkStatus() : Expected("a time such as 30s, 10m or 2h", text);
          }};
}

Argument ByteCount(std::string names, std::string help, std::optional<int64_t>& value) {
  return {std::move(names), "SIZE", std::move(help), [&value](const std::string& text) {
            value = ParseBytes(text);
            return value ? absl::OkStatus() : Expected("a size such as 500M or 2G", text);
          }};
}

Argument Required(Argument argument) {
  argument.required = true;
  return argument;
}

}  // namespace hone
