#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hone {

struct Address {
  // "HOST:PORT", with an IPv6 address in brackets. Looks nothing up.
  static absl::StatusOr<Address> Parse(const std::string& text);
  std::string ToString() const;
  bool IsLoopback() const;

  std::string host;
  int port = 0;
};

// How to reach a server. TLS is used for any address but loopback, and wherever `tls_roots` is set.
// With neither TLS nor a token, the server must be this user's or root's.
struct Endpoint {
  Address address;
  std::string token;
  std::string tls_roots;  // PEM; empty for the system's
  bool insecure = false;  // no TLS, and no such check
};

// The tokens in a file, one a line, or if `file` is empty in the environment variable, which is
// then removed so that no child inherits it. No error shows a token.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& file, const char* variable);

// 32 random hexadecimal digits.
std::string RandomId();

}  // namespace hone
