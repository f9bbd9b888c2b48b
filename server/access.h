#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "server/server_options.h"

namespace hone {

// Refuses incomplete or weak secrets, and any address but loopback without TLS and tokens.
absl::Status CheckAccessOptions(const ServerOptions& options);

// Whether a caller with this "authorization" header may use a path: "/hone.v1.Fleet/GetJob", say.
// Health is open and leases need a worker token. Every other path, known or not, needs a client's.
absl::Status Authorize(const AccessOptions& access, std::string_view path,
                       std::string_view authorization);

// Whether a request with these two headers may see the status page. It needs a client's token,
// which may be the password of a Basic login. Where there are no tokens, it must name a loopback
// host, or any site could read the page by pointing a name of its own at this machine.
absl::Status AuthorizeBrowser(const AccessOptions& access, const std::string& host,
                              const std::string& authorization);

}  // namespace hone
