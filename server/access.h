#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "server/server.h"

namespace hone {

// Refuses incomplete or weak secrets, and any address but loopback without TLS and tokens.
absl::Status CheckAccessOptions(const ServerOptions& options);

struct Caller {
  std::string authorization;  // the header
  bool is_owner = false;      // a process of the server's own user, on this machine
};

// Whether the caller may use a path: "/hone.v1.Fleet/GetJob", say. Health is open. With tokens,
// leases need a worker's, and every other path, known or not, needs a client's.
absl::Status Authorize(const AccessOptions& access, std::string_view path, const Caller& caller);

// Whether the caller may see the status page and the metrics. A client's token may be the password
// of a Basic login. The owner must name a loopback host, or any site open in the owner's browser
// could read them by pointing a name of its own at this machine.
absl::Status AuthorizeBrowser(const AccessOptions& access, const std::string& host,
                              const Caller& caller);

}  // namespace hone
