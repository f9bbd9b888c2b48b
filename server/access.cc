#include "server/access.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace hone {
namespace {

constexpr size_t kMinTokenLength = 16;

bool Contains(const std::vector<std::string>& tokens, std::string_view token) {
  return std::ranges::count_if(tokens, [&](const std::string& known) {
           return known.size() == token.size() &&
                  CRYPTO_memcmp(known.data(), token.data(), token.size()) == 0;
         }) > 0;
}

}  // namespace

absl::Status CheckAccessOptions(const ServerOptions& options) {
  const AccessOptions& access = options.access;
  if (access.tls_certificate.empty() != access.tls_key.empty()) {
    return absl::InvalidArgumentError("TLS needs both --tls-cert and --tls-key");
  }
  if (access.client_tokens.empty() != access.worker_tokens.empty()) {
    return absl::InvalidArgumentError(
        "tokens are needed for both clients and workers, or for neither\n"
        "give --client-token-file and --worker-token-file");
  }
  for (const auto* tokens : {&access.client_tokens, &access.worker_tokens}) {
    for (const std::string& token : *tokens) {
      if (token.size() < kMinTokenLength ||
          (Contains(access.client_tokens, token) && Contains(access.worker_tokens, token))) {
        return absl::InvalidArgumentError(
            "a token needs at least 16 characters, and clients and workers need different ones\n"
            "make each with: openssl rand -hex 32");
      }
    }
  }
  if (access.insecure || (!access.tls_key.empty() && !access.client_tokens.empty())) {
    return absl::OkStatus();
  }
  for (const Address& address : {options.listen, options.http.value_or(options.listen)}) {
    if (address.IsLoopback()) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        address.ToString(), " can be reached from other machines, so it needs TLS and tokens\n",
        "give --tls-cert, --tls-key, --client-token-file and --worker-token-file, or --insecure"));
  }
  return absl::OkStatus();
}

absl::Status Authorize(const AccessOptions& access, std::string_view path, const Caller& caller) {
  if (path.starts_with("/grpc.health.v1.Health/")) return absl::OkStatus();
  if (access.IsOwnerOnly() && !caller.is_owner) {
    return absl::PermissionDeniedError(
        "a server without tokens admits only the user who runs it\n"
        "start your own server on another port, or have this one started with tokens");
  }
  if (access.client_tokens.empty()) return absl::OkStatus();
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(caller.authorization, kScheme)) {
    return absl::UnauthenticatedError("the server needs a token");
  }
  const std::string token = caller.authorization.substr(kScheme.size());
  const bool is_client = Contains(access.client_tokens, token);
  const bool is_worker = Contains(access.worker_tokens, token);
  if (!is_client && !is_worker) return absl::UnauthenticatedError("the token is not valid");
  if (path.starts_with("/hone.v1.Leases/") == is_worker) return absl::OkStatus();
  return absl::PermissionDeniedError(is_worker ? "this needs a client token, not a worker's"
                                               : "this needs a worker token, not a client's");
}

absl::Status AuthorizeBrowser(const AccessOptions& access, const std::string& host,
                              const Caller& caller) {
  if (access.client_tokens.empty()) {
    absl::StatusOr<Address> named = Address::Parse(host);
    if (!named.ok()) named = Address::Parse(host + ":80");
    if (access.insecure || (named.ok() && named->IsLoopback()))
      return Authorize(access, "/", caller);
    return absl::PermissionDeniedError(
        "a server without tokens shows this page only at localhost or a loopback address\n"
        "use one of those, or give the server tokens or --insecure");
  }
  constexpr absl::string_view kScheme = "Basic ";
  const std::string& authorization = caller.authorization;
  std::string login;
  const bool is_login = absl::StartsWithIgnoreCase(authorization, kScheme) &&
                        absl::Base64Unescape(authorization.substr(kScheme.size()), &login);
  const absl::Status status = Authorize(
      access, "/", {is_login ? "Bearer " + login.substr(login.find(':') + 1) : authorization});
  if (status.ok()) return status;
  return {
      status.code(),
      absl::StrCat(status.message(), "\nlog in with any name, and a client token as the password")};
}

}  // namespace hone
