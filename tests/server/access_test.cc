#include "server/access.h"

#include <gtest/gtest.h>

#include "absl/strings/escaping.h"

namespace hone {
namespace {

const AccessOptions kTokens = {.client_tokens = {"client-token-0123", "older-client-token"},
                               .worker_tokens = {"worker-token-0123"}};

const Caller kOwner = {.is_owner = true};

// Opens no socket.
bool MayListen(const std::string& address, const AccessOptions& access) {
  return CheckAccessOptions({.listen = *Address::Parse(address), .access = access}).ok();
}

AccessOptions WithTls(AccessOptions access) {
  access.tls_certificate = "cert.pem";
  access.tls_key = "key.pem";
  return access;
}

TEST(Access, LoopbackNeedsNothing) {
  for (const char* address : {"127.0.0.1:1", "127.3.2.1:1", "[::1]:1", "localhost:1"}) {
    EXPECT_TRUE(MayListen(address, {})) << address;
  }
}

TEST(Access, OtherAddressesNeedTlsAndTokensOrTheFlag) {
  for (const char* address : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1", "127.0.0.1.example:1"}) {
    EXPECT_FALSE(MayListen(address, {})) << address;
    EXPECT_FALSE(MayListen(address, kTokens)) << address;
    EXPECT_FALSE(MayListen(address, WithTls({}))) << address;
    EXPECT_TRUE(MayListen(address, WithTls(kTokens))) << address;
    EXPECT_TRUE(MayListen(address, {.insecure = true})) << address;
  }
  EXPECT_FALSE(CheckAccessOptions({.listen = {"127.0.0.1"}, .http = Address{"0.0.0.0"}}).ok());
}

TEST(Access, RefusesIncompleteShortOrSharedSecrets) {
  const auto& clients = kTokens.client_tokens;
  EXPECT_FALSE(MayListen("[::1]:1", {.client_tokens = clients}));
  EXPECT_FALSE(MayListen("[::1]:1", {.client_tokens = clients, .worker_tokens = {"short"}}));
  EXPECT_FALSE(MayListen("[::1]:1", {.client_tokens = clients, .worker_tokens = {clients[1]}}));
  EXPECT_FALSE(MayListen("[::1]:1", {.tls_key = "key.pem"}));
}

TEST(Access, TakesEveryListedTokenAndNoPartOfOne) {
  const auto code = [](const char* path, const char* header) {
    return Authorize(kTokens, path, {header}).code();
  };
  EXPECT_EQ(code("/hone.v1.Fleet/GetJob", "bearer older-client-token"), absl::StatusCode::kOk);
  for (const char* header : {"Bearer client-token-012", "Bearer ", "client-token-0123", ""}) {
    EXPECT_EQ(code("/hone.v1.Fleet/GetJob", header), absl::StatusCode::kUnauthenticated);
  }
  EXPECT_EQ(code("/new.Service/Call", "Bearer worker-token-0123"),
            absl::StatusCode::kPermissionDenied);
}

TEST(Access, BeingTheOwnerCountsOnlyWithoutTokens) {
  constexpr char kPath[] = "/new.Service/Call";
  EXPECT_TRUE(Authorize({}, kPath, kOwner).ok());
  EXPECT_FALSE(Authorize({}, kPath, {"Bearer client-token-0123"}).ok());
  EXPECT_FALSE(Authorize(WithTls({}), kPath, {}).ok());
  EXPECT_FALSE(Authorize(kTokens, kPath, kOwner).ok());
  EXPECT_TRUE(Authorize({.insecure = true}, kPath, {}).ok());
}

TEST(Access, ABrowserGivesItsTokenAsAPassword) {
  const auto code = [](const std::string& login) {
    return AuthorizeBrowser(kTokens, "hone.internal", {"Basic " + absl::Base64Escape(login)})
        .code();
  };
  EXPECT_EQ(code("me:client-token-0123"), absl::StatusCode::kOk);
  EXPECT_EQ(code(":older-client-token"), absl::StatusCode::kOk);
  EXPECT_EQ(code("me:worker-token-0123"), absl::StatusCode::kPermissionDenied);
  for (const char* login : {"client-token-0123:", "me:client-token-012", ""}) {
    EXPECT_EQ(code(login), absl::StatusCode::kUnauthenticated) << login;
  }
  EXPECT_FALSE(AuthorizeBrowser(kTokens, "localhost", {"Basic !"}).ok());
}

TEST(Access, WithoutTokensABrowserMustNameLoopback) {
  for (const char* host : {"localhost", "localhost:8080", "127.0.0.1:1", "[::1]", "[::1]:1"}) {
    EXPECT_TRUE(AuthorizeBrowser({}, host, kOwner).ok()) << host;
    EXPECT_FALSE(AuthorizeBrowser({}, host, {}).ok()) << host;
  }
  for (const char* host : {"", "site.example:7071", "localhost.example", "127.0.0.1.example"}) {
    EXPECT_FALSE(AuthorizeBrowser({}, host, kOwner).ok()) << host;
    EXPECT_TRUE(AuthorizeBrowser({.insecure = true}, host, {}).ok()) << host;
  }
}

TEST(Address, NeedsAHostAndAPort) {
  for (const char* text : {"", "7070", ":7070", "host", "host:", "host:65536", "::1:7", "a/b:7"}) {
    EXPECT_FALSE(Address::Parse(text).ok()) << text;
  }
  EXPECT_EQ(Address::Parse("[::1]:7070")->ToString(), "[::1]:7070");
}

}  // namespace
}  // namespace hone
