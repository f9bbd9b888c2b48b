#include "cli/flags/server_flags.h"

#include <cstdlib>

#include "base/file.h"
#include "base/status_macros.h"
#include "cli/terminal/output.h"

namespace hone {

void ServerFlags::AddTo(Command& command) {
  command.arguments.insert(
      command.arguments.end(),
      {Text("--server", "HOST:PORT", "The Hone server to use", address),
       Text("--token-file", "FILE", "Holds the token for the server (default: $HONE_TOKEN)",
            token_file),
       Text("--tls-ca", "FILE", "Certificates that vouch for the server (default: $HONE_TLS_CA)",
            tls_ca),
       Switch("--insecure", "Trust any server: no TLS, and no check of its user", insecure)});
}

absl::StatusOr<Endpoint> ServerFlags::Resolve() const {
  if (!given()) return absl::InvalidArgumentError("--server HOST:PORT is required");
  Endpoint endpoint{.insecure = insecure};
  HONE_ASSIGN_OR_RETURN(endpoint.address, Address::Parse(address));
  HONE_ASSIGN_OR_RETURN(const auto tokens, ReadTokens(token_file, "HONE_TOKEN"));
  if (!tokens.empty()) endpoint.token = tokens.front();
  const char* variable = std::getenv("HONE_TLS_CA");
  const std::string roots = tls_ca.empty() && variable != nullptr ? variable : tls_ca;
  if (roots.empty()) return endpoint;
  HONE_ASSIGN_OR_RETURN(const Bytes contents, ReadFile(roots));
  endpoint.tls_roots = contents.view();
  if (endpoint.tls_roots.find("BEGIN CERTIFICATE") != std::string::npos) return endpoint;
  return absl::InvalidArgumentError(roots + ": holds no certificate in PEM form");
}

absl::StatusOr<FleetClient> ServerFlags::Connect() const {
  HONE_ASSIGN_OR_RETURN(Endpoint endpoint, Resolve());
  return FleetClient(std::move(endpoint), [] { PrintNote("lost the server; waiting for it"); });
}

}  // namespace hone
