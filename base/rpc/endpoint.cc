#include "base/rpc/endpoint.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/status_macros.h"

namespace hone {

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  Address address{.host = text.substr(0, colon)};
  std::string& host = address.host;
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  if (colon == std::string::npos || host.empty() || !std::ranges::all_of(host, allowed) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", text, "\" is not an address\ngive HOST:PORT, such as 127.0.0.1:7070"));
  }
  return address;
}

std::string Address::ToString() const {
  return absl::StrCat(host.find(':') == std::string::npos ? host : "[" + host + "]", ":", port);
}

bool Address::IsLoopback() const {
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, host.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == 127;
  if (inet_pton(AF_INET6, host.c_str(), &six) == 1) return IN6_IS_ADDR_LOOPBACK(&six);
  return host == "localhost";
}

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& file, const char* variable) {
  std::string text;
  if (!file.empty()) {
    HONE_ASSIGN_OR_RETURN(const Bytes contents, MapFile(file));
    text = contents.view();
  } else if (const char* value = std::getenv(variable)) {
    text = value;
  }
  unsetenv(variable);
  const std::string source = file.empty() ? variable : file;
  std::vector<std::string> tokens;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    if (!std::ranges::all_of(tokens.emplace_back(absl::StripAsciiWhitespace(line)),
                             absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(source + ": a token must be ASCII, without spaces");
    }
  }
  if (tokens.empty() && !file.empty()) return absl::InvalidArgumentError(file + ": holds no token");
  return tokens;
}

std::string RandomId() {
  std::random_device random;
  std::string id;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&id, absl::Hex(random(), absl::kZeroPad8));
  return id;
}

}  // namespace hone
